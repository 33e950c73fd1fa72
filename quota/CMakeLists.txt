add_library(berth_quota STATIC background.c bucket.c hierarchy.c ledger.c limiter.c limits.c placement.c qos.c
                               saturation.c scheduler.c shares.c tournament.c window.c
                               window_review.c window_sizes.c)
target_link_libraries(berth_quota PUBLIC berth_common)

add_library(berth_quota_json STATIC limits_json.c qos_json.c shares_json.c)
target_link_libraries(berth_quota_json PUBLIC berth_quota berth_json)
