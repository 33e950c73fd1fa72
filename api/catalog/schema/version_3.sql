ALTER TABLE holders RENAME TO subscriptions;
ALTER TABLE ailing_volumes RENAME TO volume_health;
