import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import java.io.IOException;
import java.io.UncheckedIOException;

/** The fields that the job needs. Both Java jobs read them with Jackson's streaming parser, which is its fastest. */
public class Click {
    private static final JsonFactory JSON = new JsonFactory();
    public String user;
    public long cents;
    public long time;

    public static Click parse(byte[] bytes) {
        var click = new Click();
        try (JsonParser parser = JSON.createParser(bytes)) {
            parser.nextToken();
            for (String name; (name = parser.nextFieldName()) != null; ) {
                parser.nextToken();
                switch (name) {
                    case "user" -> click.user = parser.getText();
                    case "cents" -> click.cents = parser.getLongValue();
                    case "time" -> click.time = parser.getLongValue();
                    default -> parser.skipChildren();
                }
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
        return click;
    }

    public static String total(long start, long clicks, long cents) {
        return "{\"start\":" + start + ",\"clicks\":" + clicks + ",\"cents\":" + cents + "}";
    }
}
