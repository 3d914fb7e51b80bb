import java.io.*;
import java.lang.reflect.*;
import java.util.*;
import java.util.concurrent.atomic.AtomicLong;
import scala.util.Random$;
import scienceworld.environments.EnvironmentMaker;
import scienceworld.objects.agent.Agent;
import scienceworld.properties.MaterialProperties;
import scienceworld.runtime.AgentInterface;
import scienceworld.struct.EnvObject;
import scienceworld.tasks.Task;
import scienceworld.tasks.TaskMaker1;
import util.UniqueIdentifier;

/**
 * Writes the start of ScienceWorld's variations as JSON lines, by reflection. `extract.py` runs it and reads the result.
 *
 * <p>Arguments: the output file, the first variation number, one past the last, and the classes of the things that can
 * appear during play (`Class` or `Class:argument`). Equal values are written once, and then referred to as {"ref": n}.
 */
public class Dump {
    static final Set<String> SKIPPED =
            Set.of("containedObjects", "inContainer", "portals", "normalizedLocations", "uuid", "typeID", "className");
    static final Map<String, Integer> numbers = new HashMap<>();
    static final Map<Class<?>, List<Field>> fieldsByClass = new HashMap<>();
    static PrintWriter out;

    public static void main(String[] args) throws Exception {
        out = new PrintWriter(args[0], "UTF-8");
        System.setOut(new PrintStream(OutputStream.nullOutputStream()));
        for (int variation = Integer.parseInt(args[1]); variation < Integer.parseInt(args[2]); variation++) {
            // The engine does this at every load. It is slow and depends only on the number, so all types share it.
            UniqueIdentifier.reset();
            Random$.MODULE$.setSeed(variation);
            TaskMaker1 maker = new TaskMaker1();
            for (String name : maker.getTaskList()) {
                if (variation < maker.getMaxVariations(name)) writeVariation(maker, name, variation);
            }
        }
        for (String product : Arrays.copyOfRange(args, 3, args.length)) {
            out.println("{\"product\":" + quote(product) + ",\"node\":" + node(construct(product.split(":"))) + "}");
        }
        out.close();
    }

    static void writeVariation(TaskMaker1 maker, String name, int variation) throws Exception {
        scala.Tuple2<EnvObject, Agent> house = EnvironmentMaker.mkKitchenEnvironment(variation);
        Task task = maker.doTaskSetup(name, variation, house._1(), house._2())._1().get();
        AgentInterface simulator = new AgentInterface(house._1(), house._2(), task, "");
        long seed = ((AtomicLong) read(Random$.MODULE$.self(), Random.class, "seed")).get();
        out.println("{\"task\":" + quote(name + "/" + variation) + ",\"seed\":" + seed + ",\"description\":"
                + quote(simulator.getTaskDescription()) + ",\"goals\":" + value(task.goalSequence())
                + ",\"node\":" + node(house._1()) + "}");
    }

    static EnvObject construct(String[] product) throws Exception {
        for (Constructor<?> constructor : Class.forName("scienceworld.objects." + product[0]).getConstructors()) {
            Class<?>[] parameters = constructor.getParameterTypes();
            if (parameters.length == 0) return (EnvObject) constructor.newInstance();
            if (parameters[0] == String.class) return (EnvObject) constructor.newInstance(product[1]);
            if (parameters[0] == scala.Option.class) return (EnvObject) constructor.newInstance(scala.Option.empty());
            return (EnvObject) constructor.newInstance(construct(new String[] {product[1]}));
        }
        throw new IllegalArgumentException(product[0]);
    }

    /** A thing with everything in it. */
    static String node(EnvObject thing) throws Exception {
        String fields = fields(thing);
        boolean isNew = !numbers.containsKey(fields);
        String reference = intern(fields);
        if (isNew) out.println("{\"texts_of\":" + reference + ",\"texts\":" + texts(thing) + "}");
        return intern("{\"thing\":" + reference + ",\"contents\":" + nodes(thing, "containedObjects")
                + ",\"portals\":" + nodes(thing, "portals") + "}");
    }

    static String nodes(EnvObject thing, String field) throws Exception {
        StringJoiner nodes = new StringJoiner(",", "[", "]");
        scala.collection.Iterator<?> members = ((scala.collection.Iterable<?>) read(thing, EnvObject.class, field)).iterator();
        while (members.hasNext()) nodes.add(node((EnvObject) members.next()));
        return nodes.toString();
    }

    /** What a thing is called and how it is described: unburnt, on fire and burnt, with a placeholder for its name. */
    static String texts(EnvObject thing) throws Exception {
        String name = thing.name();
        MaterialProperties material = thing.propMaterial().isDefined() ? thing.propMaterial().get() : null;
        StringJoiner texts = new StringJoiner(",", "[", "]");
        thing.name_$eq("{name}");
        for (int stage : material == null ? new int[] {0} : new int[] {0, 1, 2}) {
            setFire(material, stage == 1, stage > 0);
            texts.add("{\"names\":" + value(thing.getReferents()) + ",\"brief\":" + quote(thing.getDescription(0))
                    + ",\"detailed\":" + quote(thing.getDescription(1)) + ",\"reading\":"
                    + (thing instanceof scienceworld.objects.document.Document document ? quote(document.readDocument()) : null)
                    + "}");
        }
        setFire(material, false, false);
        thing.name_$eq(name);
        return texts.toString();
    }

    static void setFire(MaterialProperties material, boolean burning, boolean burnt) {
        if (material == null) return;
        material.isCombusting_$eq(burning);
        material.hasCombusted_$eq(burnt);
    }

    static String value(Object value) throws Exception {
        if (value == null || value instanceof Boolean || value instanceof Integer || value instanceof Double) return "" + value;
        if (value instanceof Number number) return "" + number.doubleValue();
        if (value instanceof String text) return quote(text);
        if (value instanceof EnvObject thing) return quote(thing.name());
        if (value instanceof scala.Option<?> option) return option.isEmpty() ? "null" : value(option.get());
        StringJoiner items = new StringJoiner(",", "[", "]");
        if (value instanceof scala.Tuple2<?, ?> pair) return items.add(value(pair._1())).add(value(pair._2())).toString();
        if (value instanceof scala.collection.Iterable<?> iterable) {
            for (scala.collection.Iterator<?> each = iterable.iterator(); each.hasNext(); ) items.add(value(each.next()));
        } else if (value.getClass().isArray()) {
            for (int index = 0; index < Array.getLength(value); index++) items.add(value(Array.get(value, index)));
        } else {
            return intern(fields(value));
        }
        return items.toString();
    }

    static String fields(Object object) throws Exception {
        StringJoiner classes = new StringJoiner(",", "[", "]");
        for (Class<?> type = object.getClass(); type != Object.class; type = type.getSuperclass()) {
            classes.add(quote(type.getSimpleName()));
        }
        StringBuilder json = new StringBuilder("{\"classes\":" + classes);
        boolean isStage = object instanceof scienceworld.processes.lifestage.LifeStage;
        for (Field field : fieldsByClass.computeIfAbsent(object.getClass(), Dump::declaredFields)) {
            String name = field.getName().replace('$', '_');
            if (isStage && (name.endsWith("lifecycle") || name.equals("obj"))) continue;
            json.append(",\"").append(name).append("\":").append(value(field.get(object)));
        }
        return json.append("}").toString();
    }

    static List<Field> declaredFields(Class<?> type) {
        List<Field> fields = new ArrayList<>();
        for (; type != Object.class; type = type.getSuperclass()) {
            for (Field field : type.getDeclaredFields()) {
                if (Modifier.isStatic(field.getModifiers()) || SKIPPED.contains(field.getName())) continue;
                field.setAccessible(true);
                fields.add(field);
            }
        }
        return fields;
    }

    static Object read(Object object, Class<?> type, String name) throws Exception {
        Field field = type.getDeclaredField(name);
        field.setAccessible(true);
        return field.get(object);
    }

    static String intern(String json) {
        if (numbers.putIfAbsent(json, numbers.size()) == null) out.println("{\"value\":" + json + "}");
        return "{\"ref\":" + numbers.get(json) + "}";
    }

    static String quote(String text) {
        return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n").replace("\t", "\\t") + '"';
    }
}
