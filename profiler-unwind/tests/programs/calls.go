package main

import (
	"os"
	"runtime"
)

// The test follows the first thread alone.
func init() { runtime.LockOSThread() }

//go:noinline
func inner() int { return os.Getppid() + 1 }

//go:noinline
func outer() int { return inner() + 1 }

func main() { outer() }
