"""The thin loop around a robot: MQTT, disk, devices and systemd."""
