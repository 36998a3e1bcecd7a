<?xml version="1.0" encoding="UTF-8"?>
<!-- Checks the app without Android's SDK: compiles it against Android's classes, and runs its JUnit tests. -->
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
    <!-- Android 9, the oldest that the app supports. -->
    <dependency>
      <groupId>org.robolectric</groupId>
      <artifactId>android-all</artifactId>
      <version>9-robolectric-4913185-2</version>
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${sprat.root}/build/android/check</directory>
    <sourceDirectory>app/src/main/java</sourceDirectory>
    <testSourceDirectory>app/src/test/java</testSourceDirectory>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.1.2</version>
        <configuration>
          <argLine>-XX:TieredStopAtLevel=1 "-Djava.library.path=${sprat.native}"</argLine>
          <workingDirectory>${sprat.root}</workingDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
