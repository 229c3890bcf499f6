import java.io.File;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.hdfs.MiniDFSNNTopology;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;

/**
 * Hadoop's own servers in one process, for hadoop_cluster.py: {@code Minicluster hdfs|yarn FOLDER}.
 *
 * <p>It takes its settings from FOLDER/server.xml. Once the servers answer, it writes their
 * addresses to FOLDER/addresses. It ends when its input does, so it cannot outlive the tests.
 */
public class Minicluster {
  public static void main(String[] arguments) {
    try {
      Path folder = Path.of(arguments[1]);
      Configuration settings = new Configuration();
      settings.addResource(folder.resolve("server.xml").toUri().toURL());
      if (arguments[0].equals("hdfs")) {
        runHdfs(settings, folder);
      } else {
        runYarn(settings, folder);
      }
    } catch (Throwable failure) {
      failure.printStackTrace();
      System.exit(1);
    }
    System.exit(0);
  }

  static void runHdfs(Configuration settings, Path folder) throws Exception {
    MiniDFSNNTopology topology =
        new MiniDFSNNTopology()
            .addNameservice(
                new MiniDFSNNTopology.NSConf(settings.get("dfs.nameservices"))
                    .addNN(new MiniDFSNNTopology.NNConf("nn0"))
                    .addNN(new MiniDFSNNTopology.NNConf("nn1")));
    File data = folder.resolve("data").toFile();
    try (MiniDFSCluster cluster =
        new MiniDFSCluster.Builder(settings, data).nnTopology(topology).build()) {
      // The second, so that a client has to pass over a standby.
      cluster.transitionToActive(1);
      cluster.waitActive();
      serve(
          folder,
          Map.of(
              "standby", "127.0.0.1:" + cluster.getNameNodePort(0),
              "active", "127.0.0.1:" + cluster.getNameNodePort(1)));
    }
  }

  static void runYarn(Configuration settings, Path folder) throws Exception {
    try (MiniYARNCluster cluster = new MiniYARNCluster("yarn", 1, 1, 1)) {
      cluster.init(new YarnConfiguration(settings));
      cluster.start();
      if (!cluster.waitForNodeManagersToConnect(60_000)) {
        throw new IllegalStateException("The node manager did not connect.");
      }
      serve(folder, cluster.getConfig().getValByRegex("^yarn\\.resourcemanager\\..*address$"));
    }
  }

  static void serve(Path folder, Map<String, String> addresses) throws Exception {
    Path draft = folder.resolve("addresses.draft");
    Files.write(draft, addresses.entrySet().stream().map(Object::toString).toList());
    Files.move(draft, folder.resolve("addresses"));
    System.in.transferTo(OutputStream.nullOutputStream());
  }
}
