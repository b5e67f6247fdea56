// Goroutines that make known system calls, while the collector runs on the runtime's own stacks.
package main

import (
	"os"
	"runtime"
	"sync"
)

var kept [][]byte

//go:noinline
func ask(count int) {
	for ; count > 0; count-- {
		os.Getppid()
	}
}

//go:noinline
func left() { ask(100) }

//go:noinline
func right() { ask(200) }

func main() {
	var group sync.WaitGroup
	for index := 0; index < 50; index++ {
		group.Add(1)
		go func() {
			defer group.Done()
			left()
			runtime.Gosched()
			right()
		}()
	}
	for index := 0; index < 2000; index++ {
		kept = append(kept, make([]byte, 10000))
	}
	group.Wait()
}
