package node

// opList is a queue of ops, linked through Op.next.
type opList struct {
	head, tail *Op
	len        int
}

func (l *opList) push(op *Op) {
	op.next = nil
	if l.tail == nil {
		l.head = op
	} else {
		l.tail.next = op
	}
	l.tail = op
	l.len++
}

func (l *opList) pop() *Op {
	op := l.head
	if op != nil {
		l.head, op.next = op.next, nil
		if l.len--; l.len == 0 {
			l.tail = nil
		}
	}
	return op
}

// prepend moves the ops of front to the start of l.
func (l *opList) prepend(front *opList) {
	if front.len == 0 {
		return
	}
	front.tail.next = l.head
	if l.tail == nil {
		l.tail = front.tail
	}
	l.head, l.len = front.head, l.len+front.len
	*front = opList{}
}

// extract takes out the ops that pass a test.
func (l *opList) extract(test func(*Op) bool) (passed []*Op) {
	for range l.len {
		if op := l.pop(); test(op) {
			passed = append(passed, op)
		} else {
			l.push(op)
		}
	}
	return passed
}
