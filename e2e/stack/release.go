package stack

import (
	"cmp"
	"fmt"
	"os"
	"strings"
)

const (
	// KafkaVersionVariable picks a Kafka release from Maven Central, such as 3.9.1.
	KafkaVersionVariable = "KAFKA"
	defaultKafkaVersion  = "4.4.0"
)

// KafkaVersion returns the release of Apache Kafka that the stack runs.
func KafkaVersion() string {
	return cmp.Or(strings.TrimSpace(os.Getenv(KafkaVersionVariable)), defaultKafkaVersion)
}

// KafkaBefore reports whether the stack runs a release older than major.minor.
func KafkaBefore(major, minor int) bool {
	var hasMajor, hasMinor int
	_, _ = fmt.Sscanf(KafkaVersion(), "%d.%d", &hasMajor, &hasMinor) // Maven refuses a malformed version
	return cmp.Or(cmp.Compare(hasMajor, major), cmp.Compare(hasMinor, minor)) < 0
}

// kafkaJava returns the release of Java for the brokers. Kafka 2 and 3 predate Java 25.
func kafkaJava() string {
	if KafkaBefore(4, 0) {
		return "17"
	}
	return JavaRelease
}

// usesZooKeeper reports whether the release is from before KRaft was fit for production.
func usesZooKeeper() bool { return KafkaBefore(3, 3) }
