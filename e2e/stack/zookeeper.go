package stack

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"slices"
	"strings"
)

// startZooKeeper runs the ZooKeeper that is among an old Kafka's jars.
func (k *Kafka) startZooKeeper(ctx context.Context, java []string) error {
	port, file := FreePort(), filepath.Join(k.Dir, "zookeeper.properties")
	k.zooKeeperAddress = loopback(port)
	k.zooKeeper = &Process{
		Command: slices.Concat(java, []string{"org.apache.zookeeper.server.ZooKeeperServerMain", file}),
		LogFile: filepath.Join(k.Dir, "zookeeper.log"),
		Ready: func(ctx context.Context) error {
			conn, err := new(net.Dialer).DialContext(ctx, "tcp", k.zooKeeperAddress)
			if err != nil {
				return err
			}
			return conn.Close()
		},
	}
	err := writeProperties(file, map[string]string{
		"dataDir":            filepath.Join(k.Dir, "zookeeper"),
		"clientPortAddress":  "127.0.0.1",
		"clientPort":         fmt.Sprint(port),
		"admin.enableServer": "false",
		"tickTime":           "1000",
	})
	if err != nil {
		return err
	}
	return k.zooKeeper.Start(ctx)
}

// zooKeeperProperties returns what a broker needs to join the cluster through ZooKeeper.
func (k *Kafka) zooKeeperProperties(node *KafkaNode) map[string]string {
	return map[string]string{
		"broker.id":                       fmt.Sprint(node.ID),
		"zookeeper.connect":               k.zooKeeperAddress,
		"zookeeper.session.timeout.ms":    "6000",
		"zookeeper.connection.timeout.ms": "60000",
	}
}

// Start runs the broker and waits until it is ready. After a kill, ZooKeeper holds
// its id until the old session expires, and a broker that starts sooner exits.
func (n *KafkaNode) Start(ctx context.Context) error {
	for {
		logged := len(n.Log())
		err := n.Process.Start(ctx)
		if err == nil || ctx.Err() != nil || !strings.Contains(n.Log()[logged:], "NodeExistsException") {
			return err
		}
	}
}
