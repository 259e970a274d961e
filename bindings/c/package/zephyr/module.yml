name: pellet
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
