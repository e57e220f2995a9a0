import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/// Takes an Avro schema on each line, and prints a verdict for each reader and writer among them.
void main() {
    var schemas = new BufferedReader(new InputStreamReader(System.in)).lines().map(text -> new Schema.Parser().parse(text)).toList();
    for (var reader : schemas) {
        for (var writer : schemas) {
            var result = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getResult();
            IO.println(result.getCompatibility() + " " + result.getIncompatibilities());
        }
    }
}
