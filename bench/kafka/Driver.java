import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Fills the input topic with RECORDS clicks. Then, for each topic that is named on standard input, it makes the topic,
 * prints "made", reads it as read_committed until it has every expected result, and prints "right".
 */
public class Driver {
    static final int PARTITIONS = 4, USERS = 10_000, CLICKS_PER_MILLISECOND = 100;
    static final long START = 1_700_000_000_000L, WINDOW = 10_000;

    public static void main(String[] arguments) throws Exception {
        String brokers = arguments[0], input = arguments[1];
        try (var admin = Admin.create(Map.of("bootstrap.servers", brokers))) {
            admin.createTopics(List.of(topic(input))).all().get();
            Set<String> expected = fill(brokers, input, Long.parseLong(arguments[2]));
            System.out.println("filled");
            for (var names = new Scanner(System.in); names.hasNextLine(); ) {
                String output = names.nextLine();
                admin.createTopics(List.of(topic(output))).all().get();
                System.out.println("made");
                check(brokers, output, new HashSet<>(expected));
                System.out.println("right");
            }
        }
    }

    static NewTopic topic(String name) {
        return new NewTopic(name, PARTITIONS, (short) 1).configs(Map.of("retention.ms", "-1"));
    }

    static Set<String> fill(String brokers, String topic, long records) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "batch.size", 262_144, "linger.ms", 50);
        var totals = new long[(int) (records / CLICKS_PER_MILLISECOND / WINDOW) + 2][USERS][2];
        var random = new SplittableRandom(1);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            for (long index = 0; index < records; index++) {
                int user = random.nextInt(USERS), cents = random.nextInt(10_000);
                long time = index / CLICKS_PER_MILLISECOND + random.nextInt(500);
                long[] total = totals[(int) (time / WINDOW)][user];
                total[0]++;
                total[1] += cents;
                producer.send(new ProducerRecord<>(topic, "user-" + user, click("user-" + user, index, cents, START + time)));
            }
            // These close every window but their own.
            for (int partition = 0; partition < PARTITIONS; partition++) {
                producer.send(new ProducerRecord<>(topic, partition, "end", click("end", 0, 0, START + WINDOW * (totals.length + 1))));
            }
        }
        var expected = new HashSet<String>();
        for (int window = 0; window < totals.length; window++) {
            for (int user = 0; user < USERS; user++) {
                long[] total = totals[window][user];
                if (total[0] > 0) {
                    expected.add("user-" + user + " {\"start\":" + (START + window * WINDOW) + ",\"clicks\":" + total[0] + ",\"cents\":" + total[1] + "}");
                }
            }
        }
        return expected;
    }

    static String click(String user, long index, int cents, long time) {
        return "{\"id\":" + index + ",\"user\":\"" + user + "\",\"page\":\"/products/" + index % 977 + "\",\"country\":\"NO\",\"cents\":" + cents + ",\"time\":" + time + "}";
    }

    static void check(String brokers, String topic, Set<String> missing) {
        Map<String, Object> settings = Map.of("bootstrap.servers", brokers, "isolation.level", "read_committed", "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.assign(java.util.stream.IntStream.range(0, PARTITIONS).mapToObj(number -> new TopicPartition(topic, number)).toList());
            while (!missing.isEmpty()) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    if (!missing.remove(record.key() + " " + record.value())) {
                        throw new IllegalStateException("a result is wrong or repeated: " + record);
                    }
                }
            }
        }
    }
}
