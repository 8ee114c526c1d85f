locals {
  topic_consumers = { events = "notify", wakes = "deliver" }
}

resource "google_pubsub_topic" "live" {
  for_each = local.topic_consumers

  project    = local.project
  name       = "${local.prefix}-${each.key}"
  depends_on = [time_sleep.apis]
}

resource "google_pubsub_topic" "dead" {
  for_each = local.topic_consumers

  project    = local.project
  name       = "${local.prefix}-${each.key}-dead"
  depends_on = [time_sleep.apis]
}

# Not an event trigger, which has no dead-letter topic and retains messages for only a day.
resource "google_pubsub_subscription" "push" {
  for_each = local.topic_consumers

  project = local.project
  name    = "${local.prefix}-${each.key}"
  topic   = google_pubsub_topic.live[each.key].id

  # Also the push request's timeout, so it covers notify's wait for a write in flight.
  ack_deadline_seconds       = local.functions[each.value].timeout
  message_retention_duration = "604800s"

  push_config {
    push_endpoint = local.deployed_functions[each.value].service_config[0].uri

    oidc_token {
      service_account_email = google_service_account.this["push"].email
      audience              = local.deployed_functions[each.value].service_config[0].uri
    }
  }

  retry_policy {
    minimum_backoff = "1s"
    maximum_backoff = "600s"
  }

  # Google does not document the backoff multiplier. With its emulator's, 20 attempts would not
  # outlast an outage of ten minutes.
  dead_letter_policy {
    dead_letter_topic     = google_pubsub_topic.dead[each.key].id
    max_delivery_attempts = 40
  }

  # By default a subscription is deleted after 31 days of inactivity.
  expiration_policy {
    ttl = ""
  }

  depends_on = [google_cloud_run_v2_service_iam_binding.private, google_pubsub_subscription.dead]
}

resource "google_pubsub_subscription" "dead" {
  for_each = local.topic_consumers

  project                    = local.project
  name                       = "${local.prefix}-${each.key}-dead"
  topic                      = google_pubsub_topic.dead[each.key].id
  ack_deadline_seconds       = 60
  message_retention_duration = "2678400s"

  expiration_policy {
    ttl = ""
  }
}

# Without these two grants Pub/Sub neither counts delivery attempts nor forwards dead letters.
resource "google_pubsub_topic_iam_member" "forward_to" {
  for_each = local.topic_consumers

  project    = local.project
  topic      = google_pubsub_topic.dead[each.key].name
  role       = "roles/pubsub.publisher"
  member     = local.pubsub_agent
  depends_on = [google_workload_identity_service_agent.pubsub]
}

resource "google_pubsub_subscription_iam_member" "forward_from" {
  for_each = local.topic_consumers

  project      = local.project
  subscription = google_pubsub_subscription.push[each.key].name
  role         = "roles/pubsub.subscriber"
  member       = local.pubsub_agent
  depends_on   = [google_workload_identity_service_agent.pubsub]
}
