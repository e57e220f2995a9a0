package simulation

import "tailrace/connector"

// Output returns the simulated Kafka, for a connector that the test runs itself.
func (s *Simulation) Output() connector.Output {
	return kafkaClient{s.newProcess(func() {}), s.cluster}
}
