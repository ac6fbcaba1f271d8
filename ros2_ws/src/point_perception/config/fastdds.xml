<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS transports with room for whole clouds. The default shared-memory segment is smaller than one cloud, so a
     best-effort publisher overwrites most of them before they are read. The segment belongs to the sender: give this
     file to the sensor's driver too. Linux caps the UDP buffers at net.core.rmem_max and net.core.wmem_max. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>clouds_in_memory</transport_id>
      <type>SHM</type>
      <segment_size>33554432</segment_size>
    </transport_descriptor>
    <transport_descriptor>
      <transport_id>clouds_over_udp</transport_id>
      <type>UDPv4</type>
      <sendBufferSize>4194304</sendBufferSize>
      <receiveBufferSize>4194304</receiveBufferSize>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_clouds" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>clouds_in_memory</transport_id>
        <transport_id>clouds_over_udp</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
