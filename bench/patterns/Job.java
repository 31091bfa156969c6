import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.cep.CEP;
import org.apache.flink.cep.functions.PatternProcessFunction;
import org.apache.flink.cep.pattern.Pattern;
import org.apache.flink.cep.pattern.conditions.IterativeCondition;
import org.apache.flink.cep.pattern.conditions.SimpleCondition;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** The patterns of millstream's benchmark, on Flink's CEP. It prints the matches, their checksum and the CPU seconds of CEP's thread. */
public class Job {
    static final long KEYS = 100_000, DISORDER = 1_000, WARM_UP = 300_000;

    public static class Event {
        public int user, kind, amount;
        public long time;
    }

    static Event event(long number) {
        long random = (number ^ (number >>> 30)) * 0xBF58476D1CE4E5B9L;
        random = (random ^ (random >>> 27)) * 0x94D049BB133111EBL;
        random ^= random >>> 31;
        var event = new Event();
        event.user = (int) ((random >>> 32) % KEYS);
        event.kind = (int) (random & 3);
        event.amount = (int) ((random >>> 2) & 1023);
        event.time = DISORDER + number - ((random >>> 12) & 0xFFFFF) % DISORDER;
        return event;
    }

    static SimpleCondition<Event> kind(int kind) {
        return SimpleCondition.of(event -> event.kind == kind);
    }

    static class Rising extends IterativeCondition<Event> {
        public boolean filter(Event event, Context<Event> taken) throws Exception {
            if (event.kind != 1) {
                return false;
            }
            Event last = null;
            for (Event earlier : taken.getEventsForPattern("b")) {
                last = earlier;
            }
            return last == null || event.amount > last.amount;
        }
    }

    static Pattern<Event, Event> pattern(String name) {
        var first = Pattern.<Event>begin("a").where(kind(0));
        return switch (name) {
            case "sequence" -> first.followedBy("b").where(kind(1)).followedBy("c").where(kind(2)).within(Duration.ofMinutes(10));
            case "repeat" -> first.followedBy("b").where(new Rising()).oneOrMore().followedBy("c").where(kind(2)).within(Duration.ofMinutes(10));
            case "absence" -> first.notFollowedBy("b").where(kind(1)).within(Duration.ofMinutes(2));
            default -> throw new IllegalArgumentException("there is no pattern " + name);
        };
    }

    /** CEP allows no accumulators. The job runs in this JVM, with one subtask. */
    static class Tally extends PatternProcessFunction<Event, Long> {
        static long matches, checksum, nanos;

        public void close() {
            nanos = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime();
        }

        public void processMatch(Map<String, List<Event>> match, Context context, Collector<Long> out) {
            matches++;
            match.values().forEach(events -> events.forEach(event -> checksum += event.time));
        }
    }

    static String run(long count, String name) throws Exception {
        var settings = new Configuration();
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("pipeline.generic-types", "false");
        settings.setString("restart-strategy.type", "none");
        var env = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
        var watermarks = WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofMillis(DISORDER));
        var events = env.fromSequence(0, count - 1)
            .map(Job::event)
            .assignTimestampsAndWatermarks(watermarks.withTimestampAssigner((event, time) -> event.time))
            .keyBy(event -> event.user);
        CEP.pattern(events, pattern(name)).process(new Tally()).sinkTo(new DiscardingSink<>());
        Tally.matches = Tally.checksum = 0;
        env.execute();
        return Tally.matches + " " + Tally.checksum + " " + Tally.nanos / 1e9;
    }

    public static void main(String[] arguments) throws Exception {
        run(WARM_UP, arguments[1]);
        System.out.println(run((long) (Double.parseDouble(arguments[0]) * 1e6), arguments[1]));
    }
}
