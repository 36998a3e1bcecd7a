<?xml version="1.0" encoding="utf-8"?>
<manifest xmlns:android="http://schemas.android.com/apk/res/android">
  <application android:allowBackup="false" android:label="${logTag}">
    <profileable android:shell="true" />
    <meta-data android:name="log_tag" android:value="${logTag}" />

    <activity android:name=".BenchmarkActivity" android:exported="true">
      <intent-filter>
        <action android:name="dev.sprat.bench.BENCHMARK" />
      </intent-filter>
    </activity>
    <activity android:name=".LlmBenchmarkActivity" android:exported="true">
      <intent-filter>
        <action android:name="dev.sprat.bench.BENCHMARK" />
      </intent-filter>
    </activity>
    <activity android:name=".LoopActivity" android:exported="true">
      <intent-filter>
        <action android:name="android.intent.action.MAIN" />
        <category android:name="android.intent.category.LAUNCHER" />
      </intent-filter>
    </activity>
  </application>
</manifest>
