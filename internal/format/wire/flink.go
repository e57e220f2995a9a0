package wire

import (
	"fmt"
	"strings"

	"tailrace/internal/format/schema"
)

// FlinkColumns returns the columns of an inferred record as Flink SQL declares them.
func FlinkColumns(record *schema.Type) []string {
	columns := make([]string, len(record.Fields))
	for i, f := range record.Fields {
		columns[i] = "`" + f.Name + "` " + flinkType(f.Type)
		if !f.Optional {
			columns[i] += " NOT NULL"
		}
	}
	return columns
}

var flinkScalars = map[schema.Kind]string{
	schema.Boolean: "BOOLEAN", schema.Long: "BIGINT", schema.Double: "DOUBLE", schema.String: "STRING", schema.Bytes: "BYTES",
}

func flinkType(t *schema.Type) string {
	switch {
	case t.Kind == schema.Record:
		return "ROW<" + strings.Join(FlinkColumns(t), ", ") + ">"
	case t.Kind == schema.Array:
		return "ARRAY<" + flinkType(t.Items) + ">"
	case t.Logical == schema.Decimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case t.Logical == schema.Millis:
		return "TIMESTAMP(3)"
	}
	return flinkScalars[t.Kind]
}
