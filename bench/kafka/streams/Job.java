import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.state.Stores;

/** The job on Kafka Streams, with a cached store in memory. The input is keyed by user, so nothing is repartitioned. */
public class Job {
    public static void main(String[] arguments) {
        var settings = new Properties();
        settings.put("bootstrap.servers", System.getenv("BROKERS"));
        settings.put("application.id", System.getenv("OUTPUT"));
        settings.put("state.dir", System.getenv("MILLSTREAM_CHECKPOINT_DIR"));
        settings.put("num.stream.threads", System.getenv("MILLSTREAM_PARALLELISM"));
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", System.getenv("MILLSTREAM_CHECKPOINT_INTERVAL").replace("ms", ""));
        settings.put("statestore.cache.max.bytes", 256 << 20);
        settings.put("producer.transaction.timeout.ms", 600_000);
        settings.put("producer.batch.size", 262_144);
        settings.put("consumer.max.poll.records", 10_000);
        settings.put("consumer.receive.buffer.bytes", -1);

        Serde<Click> clicks = Serdes.serdeFrom((topic, click) -> null, (topic, bytes) -> Click.parse(bytes));
        Serde<long[]> totals = Serdes.serdeFrom(
            (topic, total) -> ByteBuffer.allocate(16).putLong(total[0]).putLong(total[1]).array(),
            (topic, bytes) -> new long[] {ByteBuffer.wrap(bytes).getLong(0), ByteBuffer.wrap(bytes).getLong(8)});
        Duration size = Duration.ofSeconds(10), grace = Duration.ofSeconds(1);
        var store = Materialized.<String, long[]>as(Stores.inMemoryWindowStore("totals", size.plus(grace), size, false));
        var builder = new StreamsBuilder();
        builder.stream(System.getenv("INPUT"), Consumed.with(Serdes.String(), clicks).withTimestampExtractor((record, time) -> ((Click) record.value()).time))
            .groupByKey()
            .windowedBy(TimeWindows.ofSizeAndGrace(size, grace))
            .aggregate(() -> new long[2], (user, click, total) -> new long[] {total[0] + 1, total[1] + click.cents},
                store.withKeySerde(Serdes.String()).withValueSerde(totals))
            .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
            .toStream()
            .map((window, total) -> KeyValue.pair(window.key(), Click.total(window.window().start(), total[0], total[1])))
            .to(System.getenv("OUTPUT"), Produced.with(Serdes.String(), Serdes.String()));
        new KafkaStreams(builder.build(), settings).start();
    }
}
