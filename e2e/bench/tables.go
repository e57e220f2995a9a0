package main

import "slices"

// Each of these but the first gives a sink typed columns. The peers infer a schema for each record.
var typedTables = []contender{
	tailrace,
	variant("inferred-avro", "FORMAT=document", useAvro, "AVRO_SCHEMA=infer"),
	variant("connect", "FORMAT=document", "ENCODING=connect"),
	debeziumUnwrapped,
	mongoKafkaInferred,
}

func init() {
	for _, added := range []workload{
		{"tables", "1 KB inserts as typed rows", inserts, typedTables, nil},
		{"tables-snapshot", "Snapshot of 1 KB documents as typed rows", existing, typedTables, nil},
	} {
		first := slices.IndexFunc(workloads, func(w workload) bool { return w.data == added.data })
		workloads = slices.Insert(workloads, first+1, added)
	}
}
