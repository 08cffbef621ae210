package sandbox

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
)

// A cache is where a library keeps downloads or compiled code, which the real job then finds.
type cache struct {
	variable string
	// standard is its place when no variable is set, and moved is its place under XDG_CACHE_HOME.
	standard, moved string
	// parts are the folders that the library makes in it, if it keeps to some.
	parts []string
	// compiled says that native code loads its files, and that it can start empty.
	compiled bool
}

func knownCaches(home string) []cache {
	under := func(name string) (string, string) {
		standard := filepath.Join(home, ".cache")
		return filepath.Join(standard, name), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), standard), name)
	}
	hub, movedHub := under("huggingface")
	torch, movedTorch := under("torch")
	extensions, movedExtensions := under("torch_extensions")
	return []cache{
		{variable: "HF_HOME", standard: hub, moved: movedHub, parts: []string{"hub", "datasets", "modules", "xet"}},
		{variable: "HF_HUB_CACHE"},
		{variable: "HF_DATASETS_CACHE"},
		{variable: "TORCH_HOME", standard: torch, moved: movedTorch, parts: []string{"hub"}},
		{variable: "TORCH_EXTENSIONS_DIR", standard: extensions, moved: movedExtensions, compiled: true},
		{variable: inductorVariable, standard: standardInductorCache(), compiled: true},
		{variable: "TRITON_CACHE_DIR", standard: filepath.Join(home, ".triton"), compiled: true},
		{variable: "CUDA_CACHE_PATH", standard: filepath.Join(home, ".nv"), compiled: true},
	}
}

const inductorVariable = "TORCHINDUCTOR_CACHE_DIR"

func standardInductorCache() string {
	name := "unknown"
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	return filepath.Join(os.TempDir(), "torchinductor_"+name)
}

func (c cache) place() string { return cmp.Or(os.Getenv(c.variable), c.moved, c.standard) }

// allowCaches opens the caches in their standard places. A variable can name any folder of
// the user's, so there it opens only what holds nothing yet.
func (s *Sandbox) allowCaches() {
	home, _ := os.UserHomeDir()
	realHome, _ := resolve(home)
	here, _ := resolve(".")
	open := func(dir string) bool {
		if s.Borrow(dir) != nil {
			return false
		}
		// A cache that holds the working folder or the home folder holds more than a cache.
		dir, err := resolve(dir)
		if err != nil || within(here, dir) || within(realHome, dir) {
			return false
		}
		s.allowed = append(s.allowed, dir)
		return true
	}
	for _, c := range knownCaches(home) {
		dir := filepath.Clean(c.place())
		if !filepath.IsAbs(dir) || s.isAllowed(dir) {
			continue
		}
		if _, err := os.Lstat(dir); (dir == c.standard || errors.Is(err, fs.ErrNotExist)) && open(dir) {
			continue
		}
		for _, part := range c.parts {
			if part = filepath.Join(dir, part); holdsNothing(part) {
				open(part)
			}
		}
		if _, err := os.Stat(dir); err == nil {
			s.closedCaches = append(s.closedCaches, c)
		}
	}
}

func (s *Sandbox) isAllowed(path string) bool {
	path, err := resolve(path)
	return err == nil && slices.ContainsFunc(s.allowed, func(dir string) bool { return within(path, dir) })
}

func holdsNothing(dir string) bool {
	folder, err := os.Open(dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	defer folder.Close()
	_, err = folder.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// cacheEnvironment is for the guards in Python, whose layer neither native code nor `import` sees.
func (s *Sandbox) cacheEnvironment() []string {
	// Its standard place follows TMPDIR, which the guards move.
	environment := []string{inductorVariable + "=" + cmp.Or(os.Getenv(inductorVariable), standardInductorCache())}
	for _, c := range s.closedCaches {
		private := filepath.Join(s.Dir, "caches", c.variable)
		if c.compiled {
			environment = append(environment, c.variable+"="+private)
		} else if c.variable == "HF_HOME" || c.variable == "HF_HUB_CACHE" {
			environment = append(environment, "HF_HUB_DISABLE_XET=1", "HF_MODULES_CACHE="+private)
		}
	}
	return environment
}
