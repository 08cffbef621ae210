"""The places in which a job can keep a number that its loading reads."""

from typing import NamedTuple


class Place(NamedTuple):
    # These are a module's code, a line of the dataset's constructor, and code on the dataset `d`.
    top: str = ""
    init: str = "pass"
    read: str = ""
    write: str = ""
    # Whether the job's own workers see the main process write it, and the other way round.
    is_shared: bool = False
    can_pickle: bool = True


def item(top="", init="pass", of="", **kinds):
    return Place(top, init, of, f"{of} = v", **kinds)


CLOSURE = """
def counter():
    kept = 0
    def get(): return kept
    def put(value):
        nonlocal kept
        kept = value
    return get, put
get, put = counter()
"""
FILE = """
def rewrite(value):
    with open("state", "w") as file:
        file.write(str(value))
def contents():
    with open("state") as file:
        return int(file.read())
"""
DATABASE = (
    "d.db = sqlite3.connect('db', isolation_level=None); d.db.execute('pragma synchronous=0');"
    " d.db.execute('create table t(v)'); d.db.execute('insert into t values (0)')"
)
LOCAL = {"can_pickle": False}
OUTSIDE = {"is_shared": True, **LOCAL}

PLACES = {
    "attribute": item(init="d.value = 0", of="d.value"),
    "new attribute": Place(read="getattr(d, 'late', 0)", write="d.late = v"),
    "class attribute": item("class Kind: value = 0", of="Kind.value"),
    "slot": item(
        "class Slots: __slots__ = ('value',)", "d.s = Slots(); d.s.value = 0", "d.s.value"
    ),
    "closure": Place(CLOSURE, read="get()", write="put(v)"),
    "global": Place("VALUE = 0", read="VALUE", write="global VALUE; VALUE = v"),
    "module": item("import config", of="config.value"),
    "function attribute": item("def f(): pass\nf.value = 0", of="f.value"),
    "default argument": item("def box(kept=[0]): return kept", of="box()[0]"),
    "memoized": item("@functools.lru_cache\ndef box(): return [0]", "box()", "box()[0]"),
    "thread-local": item(init="d.t = threading.local(); d.t.v = 0", of="d.t.v", **LOCAL),
    "weak reference": item(
        "class Box: v = 0\nBOX = Box()", "d.r = weakref.ref(BOX)", "d.r().v", **LOCAL
    ),
    "environment": Place(read="int(os.environ.get('V', 0))", write="os.environ['V'] = str(v)"),
    "long list": item(init="d.items = [0] * 40_000", of="d.items[23_456]"),
    "long dict": item(init="d.items = dict.fromkeys(range(20_000), 0)", of="d.items[17_000]"),
    "rows": item(init="d.rows = [{'v': 0} for _ in range(5000)]", of="d.rows[4321]['v']"),
    "set": Place(init="d.seen = {0}", read="max(d.seen)", write="d.seen.add(v)"),
    "deque": Place(init="d.q = collections.deque([0], 3)", read="d.q[-1]", write="d.q.append(v)"),
    "default dict": item(init="d.table = collections.defaultdict(int)", of="d.table['v']"),
    "bytearray": Place(init="d.b = bytearray(9)", read="d.b[4]", write="d.b[4] = v % 256"),
    "text in memory": Place(
        init="d.t = io.StringIO()", read="len(d.t.getvalue())", write="d.t.write('x')"
    ),
    "array": item(init="d.a = np.zeros(9)", of="d.a[4]"),
    "large array": item(init="d.a = np.ones((300, 1000))", of="d.a[150, 7]"),
    "array of objects": item(init="d.a = np.array([{'v': 0}, None])", of="d.a[0]['v']"),
    "tensor": Place(init="d.t = torch.zeros(9)", read="d.t[4]", write="d.t.data[4] = v"),
    "teacher": Place(
        init="d.m = torch.nn.Linear(200, 200)",
        read="d.m.weight[100, 9].item()",
        write="d.m.weight.data.add_(1)",
    ),
    "DataFrame": item(init="d.f = pandas.DataFrame({'v': [0] * 9})", of="d.f.loc[4, 'v']"),
    "iterator": Place(
        init="d.i = iter(range(9999))", read="d.i.__length_hint__()", write="next(d.i)"
    ),
    "private generator": Place(
        init="d.r = random.Random(0)", read="d.r.getstate()[1][-1]", write="d.r.random()"
    ),
    "shared value": item(init="d.v = multiprocessing.RawValue('i')", of="d.v.value", **OUTSIDE),
    "shared tensor": item(init="d.t = torch.zeros(9).share_memory_()", of="d.t[4]", is_shared=True),
    "large shared tensor": item(
        init="d.t = torch.zeros(3 << 20).share_memory_()", of="d.t[99_999]", is_shared=True
    ),
    "mapped file": item(init="d.m = np.memmap('map', 'i4', 'w+', shape=9)", of="d.m[4]", **OUTSIDE),
    "file": Place(FILE, "rewrite(0)", "contents()", "rewrite(v)", is_shared=True),
    "folder": Place(
        init="os.mkdir('marks')",
        read="len(os.listdir('marks'))",
        write="open(f'marks/{v}', 'w').close()",
        is_shared=True,
    ),
    "file position": Place(
        init="d.f = open('data', 'rb', 0)", read="d.f.tell()", write="d.f.read(1)", **OUTSIDE
    ),
    "database": Place(
        init=DATABASE,
        read="d.db.execute('select v from t').fetchall()[0][0]",
        write="d.db.execute('update t set v = ?', [v])",
        **OUTSIDE,
    ),
    "connection": Place(
        init="d.a, d.b = socket.socketpair(); d.a.send(b'x')",
        read="len(d.b.recv(9999, socket.MSG_PEEK))",
        write="d.a.send(b'x')",
        **OUTSIDE,
    ),
}
