ALTER TABLE holders RENAME TO subscriptions;
ALTER TABLE ailing_volumes RENAME TO volume_health;
ALTER TABLE pools ADD COLUMN shares_thick BOOLEAN NOT NULL DEFAULT FALSE;
ALTER TABLE node_files ADD COLUMN is_damaged BOOLEAN NOT NULL DEFAULT FALSE;

-- See audit_usage.h. An event's `bytes` are what it is charged. A `day` counts from 1970, in UTC.
-- `note` is the position of the newest event that tells of the series having been trimmed.
DROP INDEX audit_by_series;
ALTER TABLE audit RENAME COLUMN number TO bytes;
UPDATE audit SET bytes = 1024 + 2 * coalesce(length(body), 0);
CREATE INDEX audit_by_group ON audit (series, action, at, position);

CREATE TABLE audit_series (series TEXT PRIMARY KEY, bytes BIGINT NOT NULL, note TEXT);
INSERT INTO audit_series (series, bytes) SELECT series, sum(bytes) FROM audit GROUP BY series;

CREATE TABLE audit_groups (
  series TEXT NOT NULL,
  action TEXT NOT NULL,
  day BIGINT NOT NULL,
  events BIGINT NOT NULL,
  bytes BIGINT NOT NULL,
  PRIMARY KEY (series, action, day));
INSERT INTO audit_groups SELECT series, action, at / 86400, count(*), sum(bytes) FROM audit
  GROUP BY series, action, at / 86400;
