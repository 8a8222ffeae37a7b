package watchdog

// schedule is a heap of watches, the earliest due first.
type schedule []*Watch

func (s *schedule) Len() int           { return len(*s) }
func (s *schedule) Less(i, j int) bool { return (*s)[i].due.Before((*s)[j].due) }

func (s *schedule) Swap(i, j int) {
	h := *s
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (s *schedule) Push(x any) {
	w := x.(*Watch)
	w.index = len(*s)
	*s = append(*s, w)
}

func (s *schedule) Pop() any {
	h, last := *s, len(*s)-1
	w := h[last]
	h[last], w.index = nil, -1
	*s = h[:last]
	return w
}
