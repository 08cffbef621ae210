"""Sound datasets keep their gain, whatever they read from."""

from .applying import JobTest

SERVER = """
import http.server, urllib.request, requests
class Store(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    def do_GET(self):
        self.send_response(200), self.send_header("Content-Length", len(self.path))
        self.end_headers(), self.wfile.write(self.path.encode())
    def do_POST(self):
        with open("posted", "a") as posted:
            print(self.path, file=posted)
        self.do_GET()
    def log_message(*_): pass
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Store)
threading.Thread(target=server.serve_forever, daemon=True).start()
URL, session = f"http://127.0.0.1:{server.server_port}/", requests.Session()
"""


def reading(setup, load):
    return f"{setup}\ntime.sleep(0.03)\ntrain(DataLoader(Slow(lambda i: {load}, 96), 4, True))"


class SourcesTest(JobTest):
    def test_files_and_tables(self):
        images = "from PIL import Image; Image.new('RGB', (8, 8), 'red').save('a.png')"
        archive = """
import zipfile
with zipfile.ZipFile("a", "w") as z:
    [z.writestr(zipfile.ZipInfo(str(i)), "x" * i) for i in range(96)]
z = zipfile.ZipFile("a")
"""
        for setup, load in (
            (images, "np.array(Image.open('a.png').rotate(i)).mean()"),
            (f"import cv2; {images}", "cv2.resize(cv2.imread('a.png'), (i + 1, 9)).mean()"),
            ("np.save('a', np.arange(96)); a = np.load('a.npy', 'r')", "a[i]"),
            ("np.save('a', np.arange(96))", "np.load('a.npy')[i]"),
            ("import pandas; f = pandas.DataFrame({'n': range(96), 's': 'x'})", "f.iloc[i].n"),
            ("import pandas; f = pandas.DataFrame({'n': range(96), 's': 'x'})", "f['s'][i]"),
            ("import pathlib; p = [pathlib.Path('data')] * 96", "p[i].read_bytes()[i]"),
            ("import functools; f = functools.lru_cache(lambda: [1] * 96)", "f()[i]"),
            (
                "import tempfile; fd = tempfile.mkstemp()[0]; os.write(fd, bytes(range(96)))"
                "; os.remove(os.readlink(f'/proc/self/fd/{fd}'))",
                "(os.lseek(fd, i, 0), os.read(fd, 1)[0])",
            ),
            (archive, "len(z.read(str(i)))"),
        ):
            with self.subTest(load):
                self.same(reading(setup, load))

    def test_the_job_goes_on_in_an_open_file_where_the_plain_job_would(self):
        job = """
            import ctypes
            with open("bytes", "wb") as file:
                file.write(bytes(range(256)))
            fd, libc = os.open("bytes", os.O_RDONLY), ctypes.CDLL(None)
            libc.calloc.restype = ctypes.c_void_p
            address, job = libc.calloc(1, 8), libc.getpid()
            def decode(place):
                "A native decoder remembers its position, where no snapshot sees it."
                position = ctypes.c_long.from_address(address)
                if position.value != place:
                    os.lseek(fd, place, 0)
                position.value = place + 1
                return os.read(fd, 1)[0]
            def native(i):
                if i == 92:
                    print("only the job can load this")
                value = decode(6 if i == 92 else 100 + i)
                decode(5 if libc.getpid() == job else 55)
                return value
            def sequential(i):
                if i != 92:
                    os.lseek(fd, 2 * i, 0)
                return os.read(fd, 1)[0]
            for batch in DataLoader(Slow({}, 96), 4):
                print(batch)
            """
        for load in ("native", "sequential"):
            with self.subTest(load):
                self.same(job.format(load))

    def test_what_the_loop_changes_counts_only_if_loading_reads_it(self):
        self.same("""
            class Model(torch.nn.Linear):
                scale = steps = 1
                def collate(self, samples):
                    return [self.scale * i + (self.bias.item() if i == 220 else 0) for i in samples]
            model = Model(1, 1)
            for batch in DataLoader(Slow(length=240), 2, collate_fn=model.collate):
                print(batch)
                model.steps += 1
                model.weight.data += 1
                model.scale += model.steps == 30
                model.bias.data += 1
            """)

    def test_a_batch_keeps_what_its_own_pickling_would_drop(self):
        self.same("""
            class Encoding:
                def __init__(self, i):
                    self.ids, self.count = [i], 1
                def __getstate__(self):
                    return self.ids
                def __setstate__(self, ids):
                    self.ids = ids
            train(vars(batch) for batch in DataLoader(Slow(Encoding), None))
            """)

    def test_a_store_is_read_ahead_and_never_written(self):
        self.same(reading(SERVER, "urllib.request.urlopen(URL + str(i)).read()"))
        self.same(reading(SERVER, "session.get(URL + str(i)).text"))
        posting = reading(SERVER, "session.post(URL + str(i)).text")
        self.same(posting, gains=False, says="sends a request that may change something")
