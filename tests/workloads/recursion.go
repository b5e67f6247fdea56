// Recurses until its stack has been moved several times, which a return probe does not survive.
package main

import (
	"os"
	"time"
)

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		time.Sleep(50 * time.Millisecond)
		os.Getppid()
		return 0
	}
	return descend(depth-1) + 1
}

func main() {
	if descend(5000) == 5000 {
		os.Stdout.WriteString("survived\n")
	}
}
