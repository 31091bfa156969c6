import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.acl.*;
import org.apache.kafka.common.config.ConfigResource;
import org.apache.kafka.common.resource.*;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Kafka's own client, for the tests. It reads a request from each line, as a JSON array, and prints a line of JSON. */
public class Client {
    static final ObjectMapper JSON = new ObjectMapper();
    static String brokers;
    static Admin admin;

    public static void main(String[] arguments) throws Exception {
        brokers = arguments[0];
        admin = Admin.create(Map.of("bootstrap.servers", brokers));
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var request = JSON.readTree(line);
            Map<String, Object> reply;
            try {
                reply = Collections.singletonMap("Ok", answer(request.get(0).asText(), request.path(1).asText(), request));
            } catch (Exception error) {
                reply = Map.of("Err", error.toString());
            }
            System.out.println(JSON.writeValueAsString(reply));
        }
        System.exit(0);
    }

    static Object answer(String verb, String name, JsonNode request) throws Exception {
        JsonNode first = request.path(2), second = request.path(3), third = request.path(4);
        var resource = new ConfigResource(ConfigResource.Type.TOPIC, name);
        return switch (verb) {
            case "create" -> {
                var configs = new HashMap<String, String>();
                third.properties().forEach(entry -> configs.put(entry.getKey(), entry.getValue().asText()));
                var topic = new NewTopic(name, first.asInt(), (short) second.asInt()).configs(configs);
                yield admin.createTopics(List.of(topic)).all().get();
            }
            case "grow" -> admin.createPartitions(Map.of(name, NewPartitions.increaseTo(first.asInt()))).all().get();
            case "delete" -> admin.deleteTopics(List.of(name)).all().get();
            case "expire" -> {
                var before = RecordsToDelete.beforeOffset(first.asLong());
                yield admin.deleteRecords(Map.of(new TopicPartition(name, 0), before)).all().get();
            }
            case "configure" -> {
                var change = new AlterConfigOp(new ConfigEntry(first.asText(), second.asText()), AlterConfigOp.OpType.SET);
                yield admin.incrementalAlterConfigs(Map.of(resource, List.of(change))).all().get();
            }
            case "config" -> admin.describeConfigs(List.of(resource)).all().get().get(resource).get(first.asText()).value();
            case "partitions" -> admin.describeTopics(List.of(name)).allTopicNames().get().get(name).partitions().stream()
                .map(partition -> Map.of(
                    "leader", partition.leader() == null ? -1 : partition.leader().id(),
                    "replicas", partition.replicas().size(),
                    "in_sync", partition.isr().size()))
                .toList();
            case "transactions" -> {
                var ids = admin.listTransactions().all().get().stream().map(TransactionListing::transactionalId);
                yield admin.describeTransactions(ids.filter(id -> id.startsWith(name)).toList()).all().get().entrySet().stream()
                    .map(entry -> Map.of(
                        "id", entry.getKey(),
                        "coordinator", entry.getValue().coordinatorId(),
                        "timeout", entry.getValue().transactionTimeoutMs()))
                    .toList();
            }
            case "committed" -> {
                var offsets = new TreeMap<String, Long>();
                admin.listConsumerGroupOffsets(name).partitionsToOffsetAndMetadata().get()
                    .forEach((partition, committed) -> offsets.put(partition.toString(), committed.offset()));
                yield offsets;
            }
            case "user" -> {
                var scram = new ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096);
                yield admin.alterUserScramCredentials(List.of(new UserScramCredentialUpsertion(name, scram, first.asText()))).all().get();
            }
            case "deny" -> {
                var place = new ResourcePattern(ResourceType.fromString(second.asText()), third.asText(), PatternType.LITERAL);
                var all = new AccessControlEntry("User:*", "*", AclOperation.ALL, AclPermissionType.ALLOW);
                var denial = new AccessControlEntry("User:" + name, "*", AclOperation.fromString(first.asText()), AclPermissionType.DENY);
                yield admin.createAcls(List.of(new AclBinding(place, all), new AclBinding(place, denial))).all().get();
            }
            case "produce" -> produce(name, first);
            case "consume" -> consume(name);
            default -> throw new IllegalArgumentException(verb);
        };
    }

    /** Each message is [key, value, timestamp, partition], of which the last two may be left out. */
    static Object produce(String topic, JsonNode messages) throws Exception {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            var sent = new ArrayList<java.util.concurrent.Future<?>>();
            for (var message : messages) {
                Long time = message.hasNonNull(2) ? message.get(2).asLong() : null;
                Integer partition = message.hasNonNull(3) ? message.get(3).asInt() : null;
                sent.add(producer.send(new ProducerRecord<>(topic, partition, time, message.get(0).textValue(), message.get(1).textValue())));
            }
            for (var future : sent) {
                future.get();
            }
        }
        return null;
    }

    /** All that a read_committed consumer can see now. */
    static Object consume(String topic) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed", "fetch.max.wait.ms", 10);
        var found = new ArrayList<Object>();
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            var partitions = consumer.partitionsFor(topic).stream().map(info -> new TopicPartition(topic, info.partition())).toList();
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            var ends = consumer.endOffsets(partitions);
            while (partitions.stream().anyMatch(partition -> consumer.position(partition) < ends.get(partition))) {
                for (var record : consumer.poll(Duration.ofMillis(50))) {
                    var headers = new HashMap<String, String>();
                    record.headers().forEach(header -> headers.put(header.key(), new String(header.value())));
                    found.add(Arrays.asList(record.partition(), record.key(), record.value(), headers));
                }
            }
        }
        return found;
    }
}
