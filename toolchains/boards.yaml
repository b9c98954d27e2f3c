# Jetson boards. `jetpack` is the release meant when only the board is named; jetpacks.yaml says
# which releases each board runs. Names are matched without case, separators or a leading "jetson".
tk1: {title: Jetson TK1, chip: tegra124, sm: 32, jetpack: 3.1}
tx1: {title: Jetson TX1, chip: tegra210, sm: 53, jetpack: 4.6}
nano: {title: Jetson Nano, chip: tegra210, sm: 53, jetpack: 4.6, aliases: [nano-2gb]}
tx2: {title: Jetson TX2, chip: tegra186, sm: 62, jetpack: 4.6, aliases: [tx2-nx, tx2i]}
xavier:
  title: Jetson Xavier
  chip: tegra194
  sm: 72
  jetpack: 5.1
  aliases: [agx-xavier, xavier-agx, xavier-nx]
orin:
  title: Jetson Orin
  chip: tegra234
  sm: 87
  jetpack: 6.2
  aliases: [agx-orin, orin-agx, orin-nx, orin-nano, orin-nano-super]
thor: {title: Jetson Thor, chip: tegra264, sm: 110, jetpack: 7.0, aliases: [agx-thor, thor-agx]}
