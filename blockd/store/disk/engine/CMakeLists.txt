# berthctl links it too, for its offline tools.
add_library(berth_disk STATIC background.c batcher.c bounce.c change.c checkpoint.c containers.c device.c
  directory.c fold.c header.c journal.c lookup.c objects.c pace.c pages.c readers.c reclaim.c
  end_mark.c signature.c space.c status.c survey.c task.c transfer.c tree.c usage.c
  io/direct.c io/piece.c io/rewrite.c io/write.c io/zero.c
  open/format.c open/load.c open/open.c open/replay.c open/superblock.c
  ../../blocking.c ../../device_queue.c)
target_link_libraries(berth_disk PUBLIC berth_ring PkgConfig::blkid PRIVATE PkgConfig::libisal)
