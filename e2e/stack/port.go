package stack

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
)

// The range lies below the ports that kernels give to outgoing connections, so
// a port stays free while its server is down.
const firstPort, portCount = 12000, 14000

// claims keeps a UDP socket on each port that was handed out. It reserves the
// TCP port of that number against every other user of this package, in any
// process, and the kernel releases it however this process ends.
var claims struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreePort reserves a loopback port for the life of this process.
func FreePort() int {
	claims.Lock()
	defer claims.Unlock()
	var err error
	for range 1000 {
		port := firstPort + rand.IntN(portCount)
		if err = claim(loopback(port)); err == nil {
			return port
		}
	}
	panic(fmt.Errorf("no loopback port is free: %w", err))
}

// FreeAddress is FreePort as host:port.
func FreeAddress() string { return loopback(FreePort()) }

func claim(address string) error {
	socket, err := net.ListenPacket("udp", address)
	if err != nil {
		return err
	}
	claims.sockets = append(claims.sockets, socket)
	trial, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return trial.Close()
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
