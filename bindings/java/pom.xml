<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>dev.sprat</groupId>
  <artifactId>sprat</artifactId>
  <version>0.1.0</version>
  <description>On-device inference, with the classes of org.pytorch.executorch</description>

  <properties>
    <maven.compiler.release>8</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <sprat.root>${project.basedir}/../..</sprat.root>
    <!-- The folder that holds libsprat_jni.so. -->
    <sprat.native>${sprat.root}/build/release</sprat.native>
  </properties>

  <dependencies>
    <dependency>
      <groupId>junit</groupId>
      <artifactId>junit</artifactId>
      <version>4.13.2</version>
      <scope>test</scope>
    </dependency>
  </dependencies>

  <build>
    <directory>${sprat.root}/build/java</directory>
    <finalName>sprat</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.11.0</version>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.1.2</version>
        <configuration>
          <argLine>-Xcheck:jni -XX:TieredStopAtLevel=1 "-Djava.library.path=${sprat.native}"</argLine>
          <workingDirectory>${sprat.root}</workingDirectory>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
