package fetcher

// A pass's window reaches this many batches past those that the job has asked for, or this many times the depth in
// files.
const leastBatchesAhead, depthsAhead = 2, 2

// A pass is one over one loader. Its positions count batches, or the shards of a stream.
type pass struct {
	Findings
	IsStream bool `json:"is_stream"`
	// MostDepth is the knob read_ahead_files. With Forgets it fetches each file again, as a first pass would.
	MostDepth int  `json:"most_depth"`
	Forgets   bool `json:"forgets"`

	// The job has asked for the batches before asked, and has got those before delivered.
	asked, delivered int64
	window           map[int64][]*file
	// surprises counts the files that were opened without having been announced.
	surprises int
}

// These take the mutex.

func (f *fetcher) begin(id, asked int64, p *pass) {
	f.end(id)
	f.mutex.Lock()
	defer f.mutex.Unlock()
	p.asked, p.window, f.passes[id] = asked, map[int64][]*file{}, p
	f.depth.bound(p.MostDepth)
}

func (f *fetcher) end(id int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if p := f.passes[id]; p != nil {
		for position := range p.window {
			f.leave(p, position)
		}
		delete(f.passes, id)
		f.advanced.Broadcast()
	}
}

func (f *fetcher) leave(p *pass, position int64) {
	for _, held := range p.window[position] {
		f.release(held)
	}
	delete(p.window, position)
}

// want announces files of one batch.
func (f *fetcher) want(id, position int64, paths []string) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	p := f.passes[id]
	if p == nil || position < p.delivered {
		return
	}
	for _, path := range paths {
		held := f.hold(path)
		if p.window[position] = append(p.window[position], held); position < p.asked {
			f.urgent = append(f.urgent, task{held, p, position, now()})
		} else {
			f.ahead = append(f.ahead, task{held, p, position, 0})
		}
	}
	f.dispatch()
}

// advance checks the files of the batches that the job has just asked for. From now on its own workers might have read
// them, so a change after this check is one that the plain job could have missed too.
func (f *fetcher) advance(id, asked, delivered int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	p := f.passes[id]
	if p == nil {
		return
	}
	for ; p.asked < asked; p.asked++ {
		for _, held := range p.window[p.asked] {
			f.urgent = append(f.urgent, task{held, p, p.asked, now()})
		}
	}
	for ; p.delivered < delivered; p.delivered++ {
		f.leave(p, p.delivered)
	}
	f.dispatch()
	f.advanced.Broadcast()
}

// await returns once the window reaches a position: what the job has got by then, and the surprises since the last
// call.
func (f *fetcher) await(id, position int64) (delivered int64, surprises int, isOpen bool) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	for p := f.passes[id]; p != nil; p = f.passes[id] {
		files := 0
		for ahead := p.asked; ahead < position; ahead++ {
			files += max(1, len(p.window[ahead]))
		}
		if position < p.asked+leastBatchesAhead || !p.IsStream && files < depthsAhead*f.depth.now {
			surprises, p.surprises = p.surprises, 0
			return p.delivered, surprises, true
		}
		f.advanced.Wait()
	}
	return 0, 0, false
}
