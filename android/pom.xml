<?xml version="1.0" encoding="UTF-8"?>
<!-- Checks the app without Android's SDK: compiles it against Android's classes, and runs its JUnit tests.
     The profile `activities` runs those under Robolectric instead. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.sprat</groupId>
  <artifactId>sprat-app-check</artifactId>
  <version>0.1.0</version>

  <properties>
    <maven.compiler.release>8</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <sprat.root>${project.basedir}/..</sprat.root>
    <sprat.native>${sprat.root}/build/release</sprat.native>
    <sprat.tests>test</sprat.tests>
    <sprat.jvm />
    <!-- Android 9, the oldest that the app supports. -->
    <android.version>9-robolectric-4913185-2</android.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>dev.sprat</groupId>
      <artifactId>sprat</artifactId>
      <version>${project.version}</version>
      <scope>system</scope>
      <systemPath>${sprat.root}/build/java/sprat.jar</systemPath>
    </dependency>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
      <scope>test</scope>
    </dependency>
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all</artifactId>
      <version>${android.version}</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${sprat.root}/build/android/check-${sprat.tests}</directory>
    <sourceDirectory>app/src/main/java</sourceDirectory>
    <testSourceDirectory>app/src/${sprat.tests}/java</testSourceDirectory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.1.2</version>
        <configuration>
          <argLine>-XX:TieredStopAtLevel=1 ${sprat.jvm} "-Djava.library.path=${sprat.native}"</argLine>
          <workingDirectory>${sprat.root}</workingDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- Robolectric needs androidx.test from Google's Maven repository, which Maven's settings must reach.
         `sprat.app` is a folder with the linked APK and Robolectric's test_config.properties. -->
    <profile>
      <id>activities</id>
      <properties>
        <sprat.tests>robolectric</sprat.tests>
        <!-- Android 15, which the app targets. -->
        <android.version>15-robolectric-12650502</android.version>
        <sprat.jvm>--add-opens=java.base/java.io=ALL-UNNAMED</sprat.jvm>
        <jars>${project.build.directory}/jars</jars>
      </properties>
      <dependencies>
        <dependency>
          <groupId>org.robolectric</groupId>
          <artifactId>robolectric</artifactId>
          <version>4.14.1</version>
          <scope>test</scope>
        </dependency>
      </dependencies>
      <build>
        <plugins>
          <plugin>
            <artifactId>maven-dependency-plugin</artifactId>
            <version>3.6.1</version>
            <executions>
              <!-- Robolectric would otherwise download this by itself. -->
              <execution>
                <id>android</id>
                <phase>process-test-resources</phase>
                <goals><goal>copy</goal></goals>
                <configuration>
                  <artifact>org.robolectric:android-all-instrumented:${android.version}-i7</artifact>
                  <outputDirectory>${jars}</outputDirectory>
                </configuration>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-antrun-plugin</artifactId>
            <version>3.1.0</version>
            <executions>
              <!-- Maven puts no AAR on a class path. -->
              <execution>
                <phase>process-test-resources</phase>
                <goals><goal>run</goal></goals>
                <configuration>
                  <target>
                    <unzip src="${androidx.test:monitor:aar}" dest="${jars}/monitor" />
                    <unzip src="${androidx.test.espresso:espresso-idling-resource:aar}" dest="${jars}/idling" />
                  </target>
                </configuration>
              </execution>
            </executions>
          </plugin>
          <plugin>
            <artifactId>maven-surefire-plugin</artifactId>
            <configuration>
              <additionalClasspathElements>
                <element>${jars}/monitor/classes.jar</element>
                <element>${jars}/idling/classes.jar</element>
                <element>${sprat.app}</element>
              </additionalClasspathElements>
              <systemPropertyVariables>
                <robolectric.offline>true</robolectric.offline>
                <robolectric.dependency.dir>${jars}</robolectric.dependency.dir>
              </systemPropertyVariables>
            </configuration>
          </plugin>
        </plugins>
      </build>
    </profile>
  </profiles>
</project>
