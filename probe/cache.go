package probe

// CacheSize is the knob that bounds a script's cache of repeated work. It is searched after the others.
const CacheSize = "cache_size"

var cacheKnob = Traits{Name: CacheSize, Max: 1 << 50, Bytes: true, Extra: &Extra{
	Off: 0, Effect: "what each epoch would decode and transform again is kept",
	ByHand: "run the transforms before the first random one once, and keep their results",
}}

// ReadAheadFiles is the knob that bounds the requests in flight for a script's slow files.
const ReadAheadFiles = "read_ahead_files"

// UsualReadAheadFiles is that bound for a job without a study.
const UsualReadAheadFiles = 256

var readAheadKnob = Traits{Name: ReadAheadFiles, Max: 1024, Geometric: true, Extra: &Extra{
	Off: 0, On: 64, Effect: "that many of the coming samples' files are fetched at once, into a local copy",
	ByHand: "copy the data to the node's own disk before the job",
}}

// An Epoch says in which state a probe meets that cache.
type Epoch int

// The states.
const (
	WithoutCache Epoch = iota
	FirstEpoch
	LaterEpoch
)

// CacheUse is what a probe has found out about that cache.
type CacheUse struct {
	// NeededBytes would hold all samples, and LimitBytes is what the cache may have.
	NeededBytes int64 `json:"needed_bytes"`
	LimitBytes  int64 `json:"limit_bytes"`
	// HitShare is the part of its samples that a later epoch finds.
	HitShare float64 `json:"hit_share"`
	// Kinds names what was found, such as "decoded images".
	Kinds []string `json:"kinds"`
}

// CacheUse reports that.
func (r *Recorder) CacheUse(use CacheUse) { r.cacheUse = use }
