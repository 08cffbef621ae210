package live

// Available says whether this system has the sockets and the /proc that the tuner needs.
const Available = false

func cpusOf(int) []int { return nil }
