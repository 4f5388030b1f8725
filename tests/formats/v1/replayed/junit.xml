<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="2" failures="0" errors="0" name="faultstream">
  <testsuite name="shop" tests="2" failures="0" errors="0" time="79.000">
    <testcase classname="shop" name="outcome">
      <system-out>The cpu fault on carts was detected after 2s.</system-out>
    </testcase>
    <testcase classname="shop" name="cpu fault on carts landed">
      <system-out>at 22:14:15, for 10s</system-out>
    </testcase>
  </testsuite>
</testsuites>
