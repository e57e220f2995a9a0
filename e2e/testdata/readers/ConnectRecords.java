import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.json.JsonConverter;

/// Takes a record's value on each line, and prints as JSON what JsonConverter gives a sink for it.
void main() throws Exception {
    var converter = new JsonConverter();
    converter.configure(Map.of("schemas.enable", true), false);
    for (var line : new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).readAllLines()) {
        var data = converter.toConnectData("topic", line.getBytes(StandardCharsets.UTF_8));
        ConnectSchema.validateValue(data.schema(), data.value());
        System.out.write(new ObjectMapper().writeValueAsBytes(plain(data.value())));
        IO.println();
    }
}

Object plain(Object value) {
    return switch (value) {
        case Struct struct -> {
            var fields = new TreeMap<String, Object>();
            struct.schema().fields().forEach(field -> fields.put(field.name(), plain(struct.get(field))));
            yield fields;
        }
        case List<?> items -> items.stream().map(this::plain).toList();
        case Date date -> date.toInstant().toString();
        case null, default -> value;
    };
}
