import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.google.protobuf.DescriptorProtos.FileDescriptorProto;
import com.google.protobuf.Descriptors.Descriptor;
import com.google.protobuf.Descriptors.FileDescriptor;
import com.google.protobuf.DynamicMessage;
import com.google.protobuf.TextFormat;
import java.io.*;
import java.util.*;
import org.apache.avro.Schema;
import org.apache.avro.file.*;
import org.apache.avro.generic.*;
import org.apache.avro.io.*;

/** The Java libraries of Avro and Protobuf, for the tests. Requests and replies are as for Client.java. */
public class Formats {
    static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws Exception {
        for (var input = new Scanner(System.in, "UTF-8"); input.hasNextLine(); ) {
            var request = JSON.readTree(input.nextLine());
            var reply = Collections.singletonMap("Ok", answer(request.get(0).asText(), request.get(1).asText(), request));
            System.out.write(JSON.writeValueAsBytes(reply));
            System.out.println();
        }
    }

    static Object answer(String verb, String schema, JsonNode request) throws Exception {
        return switch (verb) {
            case "avro" -> {
                var bytes = new ByteArrayOutputStream();
                var encoder = EncoderFactory.get().directBinaryEncoder(bytes, null);
                new GenericDatumWriter<>(parse(schema)).write(datum(schema, request.get(2)), encoder);
                yield numbers(bytes.toByteArray());
            }
            case "resolve" -> {
                var decoder = DecoderFactory.get().binaryDecoder(JSON.treeToValue(request.get(2), byte[].class), null);
                yield JSON.readTree(new GenericDatumReader<>(parse(schema), parse(request.get(3).asText())).read(null, decoder).toString());
            }
            case "write-file" -> {
                try (var writer = new DataFileWriter<>(new GenericDatumWriter<>())) {
                    writer.setCodec(CodecFactory.fromString(request.get(3).asText())).setSyncInterval(1000);
                    writer.create(parse(schema), new File(request.get(4).asText()));
                    for (var record : request.get(2)) {
                        writer.append(datum(schema, record));
                    }
                }
                yield null;
            }
            case "read-file" -> {
                var records = new ArrayList<JsonNode>();
                try (var reader = new DataFileReader<>(new File(request.get(2).asText()), new GenericDatumReader<>(parse(schema)))) {
                    for (var record : reader) {
                        records.add(JSON.readTree(record.toString()));
                    }
                }
                yield records;
            }
            case "protobuf" -> {
                var message = DynamicMessage.newBuilder(descriptor(schema));
                TextFormat.merge(request.get(2).asText(), message);
                yield numbers(message.build().toByteArray());
            }
            default -> throw new IllegalArgumentException(verb);
        };
    }

    static Schema parse(String schema) {
        return new Schema.Parser().parse(schema);
    }

    /** The record is in Avro's JSON encoding. */
    static Object datum(String schema, JsonNode record) throws IOException {
        var parsed = parse(schema);
        return new GenericDatumReader<>(parsed).read(null, DecoderFactory.get().jsonDecoder(parsed, record.toString()));
    }

    static Descriptor descriptor(String file) throws Exception {
        return FileDescriptor.buildFrom(TextFormat.parse(file, FileDescriptorProto.class), new FileDescriptor[0]).getMessageTypes().get(0);
    }

    static int[] numbers(byte[] bytes) {
        return java.util.stream.IntStream.range(0, bytes.length).map(index -> bytes[index] & 0xff).toArray();
    }
}
