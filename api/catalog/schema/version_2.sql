-- The columns named `run_us` hold microseconds of run time; see run_time.h. From this version on,
-- so does `accrued_at_us` in `metering`. The wall clock is expected at the run time plus
-- `clock_offset_us`, and `jumps_us` is the sum of its jumps that have been accepted. `skew_us` is a
-- difference from that which has not been accepted yet. It was first seen at `skew_run_us`, and
-- `downtime_us` of it arose while no instance ran.
ALTER TABLE catalog ADD COLUMN run_us BIGINT NOT NULL DEFAULT 0;
ALTER TABLE catalog ADD COLUMN clock_offset_us BIGINT;
ALTER TABLE catalog ADD COLUMN jumps_us BIGINT NOT NULL DEFAULT 0;
ALTER TABLE catalog ADD COLUMN skew_us BIGINT;
ALTER TABLE catalog ADD COLUMN skew_run_us BIGINT;
ALTER TABLE catalog ADD COLUMN downtime_us BIGINT;
ALTER TABLE metering ADD COLUMN downtime_volume_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE metering ADD COLUMN downtime_snapshot_bytes BIGINT NOT NULL DEFAULT 0;
ALTER TABLE audit ADD COLUMN run_us BIGINT NOT NULL DEFAULT 0;
CREATE INDEX audit_by_age ON audit (run_us);
ALTER TABLE tokens ADD COLUMN expires_run_us BIGINT;
UPDATE tokens SET expires_run_us = (expires_at - created_at) * 1000000;
ALTER TABLE volumes ADD COLUMN purge_run_us BIGINT;
UPDATE volumes SET purge_run_us = (purge_at - deleted_at) * 1000000 WHERE state = 'deleted';
DROP INDEX volumes_by_purge;
CREATE INDEX volumes_by_purge ON volumes (purge_run_us) WHERE state = 'deleted';

-- See api/core/loss.h. A pool `is_abandoning` until its node has confirmed that.
CREATE INDEX lost_volumes ON volumes (id) WHERE state = 'lost';
ALTER TABLE pool_capacities ADD COLUMN is_abandoning BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE pools ADD COLUMN trouble TEXT;
ALTER TABLE nodes ADD COLUMN is_database_full BOOLEAN NOT NULL DEFAULT FALSE;
