import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple3;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.util.Collector;

/** The jobs `dedup` and `process` of millstream's state benchmark, on RocksDB. It prints the seconds that the job took. */
public class Job {
    static final long RECENT_KEYS = 100_000, DAY = 86_400_000;

    public static class Visit {
        public String user, note;
        public long time;
    }

    static long mix(long number) {
        number = (number ^ (number >>> 30)) * 0xBF58476D1CE4E5B9L;
        number = (number ^ (number >>> 27)) * 0x94D049BB133111EBL;
        return number ^ (number >>> 31);
    }

    static Visit visit(long number, int valueBytes) {
        long newest = number / 2, random = mix(number);
        long among = Long.remainderUnsigned(random, 5) == 0 ? newest + 1 : Math.min(RECENT_KEYS, newest + 1);
        String digits = Long.toString(newest - (number % 2 == 0 ? 0 : (random >>> 8) % among));
        var visit = new Visit();
        visit.user = "user-" + "0".repeat(12 - digits.length()) + digits;
        visit.time = number / 16;
        visit.note = "x".repeat(valueBytes);
        return visit;
    }

    public static void main(String[] arguments) throws Exception {
        long records = (long) (Double.parseDouble(arguments[0]) * 1e6);
        int valueBytes = Integer.parseInt(arguments[1]);
        var settings = new Configuration();
        settings.setString("state.backend.type", "rocksdb");
        settings.setString("state.backend.rocksdb.use-bloom-filter", "true");
        settings.setString("state.backend.rocksdb.memory.fixed-per-tm", "256mb");
        settings.setString("state.backend.rocksdb.memory.managed", "false");
        settings.setString("state.backend.rocksdb.localdir", arguments[3]);
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("pipeline.generic-types", "false");
        settings.setString("restart-strategy.type", "none");
        var env = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
        env.fromSequence(0, records - 1)
            .map(number -> visit(number, valueBytes))
            .assignTimestampsAndWatermarks(WatermarkStrategy.<Visit>forMonotonousTimestamps().withTimestampAssigner((visit, time) -> visit.time))
            .keyBy(visit -> visit.user)
            .process(arguments[2].equals("dedup") ? new Dedup() : new Forget())
            .sinkTo(new DiscardingSink<>());
        var result = env.execute();
        if (result.<Long>getAccumulatorResult("results") != (records + 1) / 2) {
            throw new AssertionError("there is not one result for each key");
        }
        System.out.println(result.getNetRuntime() / 1000.0);
    }

    abstract static class Counted extends KeyedProcessFunction<String, Visit, Long> {
        final LongCounter results = new LongCounter();

        public void open(OpenContext context) {
            getRuntimeContext().addAccumulator("results", results);
        }
    }

    static class Dedup extends Counted {
        ValueState<Boolean> seen;

        public void open(OpenContext context) {
            super.open(context);
            seen = getRuntimeContext().getState(new ValueStateDescriptor<>("seen", Types.BOOLEAN));
        }

        public void processElement(Visit visit, Context context, Collector<Long> out) throws Exception {
            if (seen.value() == null) {
                seen.update(true);
                results.add(1);
                out.collect(visit.time);
            }
        }
    }

    /** A key's timer is set once, and again only when it fires early, which spares RocksDB two writes for each record. */
    static class Forget extends Counted {
        ValueState<Tuple3<Long, Long, String>> state;

        public void open(OpenContext context) {
            super.open(context);
            state = getRuntimeContext().getState(new ValueStateDescriptor<>("state", Types.TUPLE(Types.LONG, Types.LONG, Types.STRING)));
        }

        public void processElement(Visit visit, Context context, Collector<Long> out) throws Exception {
            var own = state.value();
            if (own == null) {
                own = Tuple3.of(0L, 0L, visit.note);
                context.timerService().registerEventTimeTimer(visit.time + DAY);
            }
            own.f0++;
            own.f1 = visit.time + DAY;
            state.update(own);
        }

        public void onTimer(long time, OnTimerContext context, Collector<Long> out) throws Exception {
            var own = state.value();
            if (own.f1 > context.timerService().currentWatermark()) {
                context.timerService().registerEventTimeTimer(own.f1);
                return;
            }
            state.clear();
            results.add(1);
            out.collect(own.f0);
        }
    }
}
