<profile_xml>
<definitions thread="*">
<metric id="0"><name>TIME</name><units>unknown</units></metric>
<metric id="1"><name>CYCLES</name><units>unknown</units></metric>
<event id="0"><name><![CDATA[fill<int> ]]></name><group>TAU_USER</group></event>
<event id="1"><name>main</name><group>TAU_USER</group></event>
<event id="2"><name>main  =&gt; fill&lt;int&gt;</name><group>TAU_CALLPATH</group></event>
<userevent id="0"><name>bytes</name></userevent>
</definitions>
</profile_xml>
<profile_xml>
<thread id="1.0.0.8" node="1" context="0" thread="0">
<metadata><attribute><name>pid</name><value>8</value></attribute></metadata>
</thread>
<profile thread="1.0.0.8">
<interval_data metrics="0 1 ">
0 3 0 60.5 60.5 7 7
1 1 3 29.5 90 2 9
2 3 0 60.5 60.5 7 7
</interval_data>
<atomic_data>
0 2 3 1 2 10
</atomic_data>
</profile>
</profile_xml>
<profile_xml>
<thread id="0.0.0.7" node="0" context="0" thread="0">
<metadata><attribute><name>Hostname</name><value>n1</value></attribute>
<attribute><name>pid</name><value>7</value></attribute></metadata>
</thread>
<profile thread="0.0.0.7">
<interval_data metrics="0 1 ">
1 1 0 5 5 1 1
</interval_data>
</profile>
</profile_xml>
<profile_xml>
<derivedentity id="total"></derivedentity>
<derivedprofile derivedentity="total">
<derivedinterval_data metrics="0 1 ">
1 2 3 34.5 95 3 10
</derivedinterval_data>
</derivedprofile>
</profile_xml>
