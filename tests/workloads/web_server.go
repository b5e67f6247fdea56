// Answers every request with one page, on a free port of loopback.
package main

import (
	"fmt"
	"log"
	"net"
	"net/http"
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("port", listener.Addr().(*net.TCPAddr).Port)
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(reply, "a page")
	})))
}
