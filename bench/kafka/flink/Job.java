import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The job on Flink, in one process, with its state on the heap and with objects reused. */
public class Job {
    public static void main(String[] arguments) throws Exception {
        String brokers = System.getenv("BROKERS"), output = System.getenv("OUTPUT");
        var settings = new Configuration();
        settings.setString("execution.checkpointing.dir", "file://" + System.getenv("MILLSTREAM_CHECKPOINT_DIR"));
        settings.setString("execution.checkpointing.interval", System.getenv("MILLSTREAM_CHECKPOINT_INTERVAL"));
        settings.setString("state.backend.type", "hashmap");
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("pipeline.generic-types", "false");
        settings.setString("restart-strategy.type", "none");
        var env = StreamExecutionEnvironment.createLocalEnvironment(Integer.parseInt(System.getenv("MILLSTREAM_PARALLELISM")), settings);
        var source = KafkaSource.<Click>builder()
            .setBootstrapServers(brokers)
            .setTopics(System.getenv("INPUT"))
            .setGroupId(output)
            .setProperty("isolation.level", "read_committed")
            .setProperty("max.poll.records", "10000")
            .setProperty("receive.buffer.bytes", "-1")
            .setValueOnlyDeserializer(new Parse())
            .build();
        KafkaRecordSerializationSchema<Tuple2<String, String>> serializer = (total, context, time) ->
            new ProducerRecord<>(output, total.f0.getBytes(StandardCharsets.UTF_8), total.f1.getBytes(StandardCharsets.UTF_8));
        var sink = KafkaSink.<Tuple2<String, String>>builder()
            .setBootstrapServers(brokers)
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(output)
            .setProperty("transaction.timeout.ms", "600000")
            .setProperty("batch.size", "262144")
            .setProperty("linger.ms", "50")
            .setRecordSerializer(serializer)
            .build();
        var watermarks = WatermarkStrategy.<Click>forBoundedOutOfOrderness(Duration.ofSeconds(1)).withTimestampAssigner((click, time) -> click.time);
        env.fromSource(source, watermarks, "clicks")
            .keyBy(click -> click.user)
            .window(TumblingEventTimeWindows.of(Duration.ofSeconds(10)))
            .aggregate(new Add(), new Describe())
            .sinkTo(sink);
        env.execute();
    }

    static class Parse extends AbstractDeserializationSchema<Click> {
        public Click deserialize(byte[] bytes) {
            return Click.parse(bytes);
        }
    }

    static class Add implements AggregateFunction<Click, long[], long[]> {
        public long[] createAccumulator() {
            return new long[2];
        }

        public long[] add(Click click, long[] total) {
            total[0]++;
            total[1] += click.cents;
            return total;
        }

        public long[] getResult(long[] total) {
            return total;
        }

        public long[] merge(long[] a, long[] b) {
            return new long[] {a[0] + b[0], a[1] + b[1]};
        }
    }

    static class Describe extends ProcessWindowFunction<long[], Tuple2<String, String>, String, TimeWindow> {
        public void process(String user, Context context, Iterable<long[]> totals, Collector<Tuple2<String, String>> out) {
            long[] total = totals.iterator().next();
            out.collect(Tuple2.of(user, Click.total(context.window().getStart(), total[0], total[1])));
        }
    }
}
