extends: [recommended-strict]
rules:
  info-license: off
  # Every operation has a `default` response, which covers all refusals.
  operation-4xx-response: off
