# The native code finds these by name.
-keep class dev.sprat.Native { *; }
-keep interface dev.sprat.Native$* { *; }
