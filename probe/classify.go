package probe

import (
	"regexp"
	"strings"
)

// A knownError is what libraries print when something runs out.
type knownError struct {
	code    string
	pattern *regexp.Regexp
	remedy  string
}

var knownErrors = []knownError{
	{SharedMemory,
		regexp.MustCompile(
			`(?i)bus error|(shared memory|/dev/shm|</torch_|SemLock)(?s:.{0,400})No space left on device|` +
				`No space left on device.{0,20}/(dev/shm|psm_|torch_)|insufficient shared memory|unable to allocate ` +
				`shared memory`),
		"/dev/shm is too small for the batches in flight. Give Docker --shm-size=8g, or Kubernetes an emptyDir with " +
			"medium: Memory at /dev/shm."},
	{OpenFiles, regexp.MustCompile(`(?i)too many open files|received 0 items of ancdata`),
		"Each tensor in flight holds a file open. Raise the limit with `ulimit -n 65536`, or put fewer tensors in " +
			"a batch."},
	{WorkerStart,
		regexp.MustCompile(`Cannot re-initialize CUDA in forked subprocess|CUDA (driver )?error: initialization error`),
		"The dataset uses CUDA, which a forked worker cannot. Keep it on the CPU and move batches in the " +
			`training loop, or pass multiprocessing_context="spawn".`},
	{WorkerStart, regexp.MustCompile(`(?i)PicklingError|(can't|cannot) pickle|Can't get (local object|attribute)`),
		"Workers that start by spawn or forkserver (the default from Python 3.14) get the dataset by pickle. Replace " +
			`lambdas and local classes by top-level ones and open files inside the worker, or pass ` +
			`multiprocessing_context="fork".`},
	{WorkerStart, regexp.MustCompile(`finished its bootstrapping phase`),
		`Workers that start by spawn or forkserver import the script again. Put its training under if __name__ == ` +
			`"__main__":.`},
	{OutOfMemory, regexp.MustCompile(`CUDA (error: )?out of memory|torch\.(cuda\.)?OutOfMemoryError`),
		"The GPU's memory ran out. Use a smaller batch."},
	{OutOfMemory,
		regexp.MustCompile(`(?i)MemoryError|(can't|cannot) allocate memory|bad_alloc|signal: killed|exit status ` +
			`137|Signal 9 \(SIGKILL\)`),
		"Use fewer workers, a smaller prefetch or batch, or ask for more memory. Forked workers each copy the Python " +
			"objects that they read: keep large lists in a NumPy or Arrow array."},
	{RateLimited,
		regexp.MustCompile(`(?i)too many requests|(HTTP( Error)?|status( code)?|error)[ :=]{1,3}429\b|\b429 Client ` +
			`Error|\(SlowDown\)|\brate limited\b`),
		"The server limits the number of requests. Use fewer workers or larger reads, log in for a higher quota, or " +
			"download the data."},
	{Timeout, regexp.MustCompile(`DataLoader timed out`),
		"Look for a deadlock, such as a lock or a connection that was opened before the workers were forked."},
}

// classify gives a crash or a hang the code of its cause, where its text shows
// one. A worker's error often only shows as a hang, since its batch is never sent.
func (f *Failure) classify() {
	if f.Code == Crashed || f.Code == Timeout {
		for _, s := range knownErrors {
			if s.pattern.MatchString(f.Message) || s.pattern.MatchString(withoutSource(f.Detail)) {
				f.Code, f.Remedy = s.code, s.remedy
				return
			}
		}
	}
	for _, s := range knownErrors {
		if s.code == f.Code && f.Remedy == "" && !strings.Contains(s.remedy, "GPU") {
			f.Remedy = s.remedy
		}
	}
}

var quotedSource = regexp.MustCompile(`(?m)^(  File ".*)\n    .*$`)

// withoutSource drops the code that a traceback quotes, which may name any error.
func withoutSource(traceback string) string { return quotedSource.ReplaceAllString(traceback, "$1") }
