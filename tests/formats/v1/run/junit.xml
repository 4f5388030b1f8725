<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="5" failures="2" errors="0" name="faultstream">
  <testsuite name="kill" tests="5" failures="2" errors="0" time="22.213">
    <properties>
      <property name="experiment" value="kill" />
      <property name="injector" value="local" />
      <property name="repetition" value="1" />
    </properties>
    <testcase classname="kill" name="outcome">
      <failure type="fail" message="&quot;few errors&quot; broke during kill on storage: mean 0.4, must be at most 0.05">"few errors" broke during kill on storage: mean 0.4, must be at most 0.05</failure>
    </testcase>
    <testcase classname="kill" name="kill fault on storage landed">
      <system-out>at 06:14:47, for 4s</system-out>
    </testcase>
    <testcase classname="kill" name="few errors, in the baseline phase">
      <system-out>mean 0, must be at most 0.05</system-out>
    </testcase>
    <testcase classname="kill" name="few errors, under kill on storage">
      <failure type="fail" message="mean 0.4, must be at most 0.05">mean 0.4, must be at most 0.05</failure>
    </testcase>
    <testcase classname="kill" name="noticed within 4s, under kill on storage">
      <system-out>noticed after 1.2s</system-out>
    </testcase>
  </testsuite>
</testsuites>
