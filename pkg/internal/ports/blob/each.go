package blob

import "golang.org/x/sync/errgroup"

// Remote is a Store across a network, where calls side by side save time.
type Remote interface {
	// CallsAtOnce is how many calls are worth running together.
	CallsAtOnce() int
}

// ForEach calls use for each element, side by side if the store is Remote, and returns the first error.
func ForEach[T any](s Store, elements []T, use func(T) error) error {
	if remote, ok := s.(Remote); ok {
		var calls errgroup.Group
		calls.SetLimit(remote.CallsAtOnce())
		for _, element := range elements {
			calls.Go(func() error { return use(element) })
		}
		return calls.Wait()
	}
	for _, element := range elements {
		if err := use(element); err != nil {
			return err
		}
	}
	return nil
}
