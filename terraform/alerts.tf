resource "google_monitoring_notification_channel" "email" {
  for_each = var.alert_emails

  project      = local.project
  display_name = "${local.prefix}: ${each.key}"
  type         = "email"
  labels       = { email_address = each.key }
  depends_on   = [time_sleep.apis]
}

locals {
  notification_channels = concat(var.alert_channels, [for channel in google_monitoring_notification_channel.email : channel.name])

  quoted_services           = join(", ", [for function in local.deployed_functions : "\"${function.name}\""])
  quoted_push_subscriptions = join(", ", [for subscription in google_pubsub_subscription.push : "\"${subscription.name}\""])
  quoted_dead_subscriptions = join(", ", [for subscription in google_pubsub_subscription.dead : "\"${subscription.name}\""])

  threshold_alerts = {
    "dead letters" = {
      metric        = "pubsub.googleapis.com/subscription/num_undelivered_messages"
      filter        = "resource.type = \"pubsub_subscription\" AND resource.labels.subscription_id = one_of(${local.quoted_dead_subscriptions})"
      group_by      = "resource.label.subscription_id"
      aligner       = "ALIGN_MAX"
      threshold     = 0
      documentation = "A message failed every delivery attempt. `forgewake replay` lists it."
    }
    "backlog" = {
      metric        = "pubsub.googleapis.com/subscription/oldest_unacked_message_age"
      filter        = "resource.type = \"pubsub_subscription\" AND resource.labels.subscription_id = one_of(${local.quoted_push_subscriptions})"
      group_by      = "resource.label.subscription_id"
      aligner       = "ALIGN_MAX"
      threshold     = 600
      documentation = "A message has been unacknowledged for ten minutes. Read the error logs of notify (events) or deliver (wakes)."
    }
    "server errors" = {
      metric        = "run.googleapis.com/request_count"
      filter        = "resource.type = \"cloud_run_revision\" AND resource.labels.service_name = one_of(${local.quoted_services}) AND metric.labels.response_code_class = \"5xx\""
      group_by      = "resource.label.service_name"
      aligner       = "ALIGN_SUM"
      threshold     = 5
      documentation = "A function returned 5xx more than five times in five minutes. Run `forgewake doctor`."
    }
  }

  log_alerts = {
    "inbox unread" = {
      function            = "reconcile"
      notification_period = "86400s"
      documentation       = "An agent has left a notification unread for a day. `forgewake status` names the agent."
    }
    "loop held" = {
      function            = "notify"
      notification_period = "3600s"
      documentation       = "Agents keep waking one another, so their wakes are held. `forgewake release` delivers them."
    }
  }

  log_filters = {
    for name, function in local.deployed_functions :
    name => "resource.type = \"cloud_run_revision\" AND resource.labels.service_name = \"${function.name}\""
  }
}

resource "google_monitoring_alert_policy" "threshold" {
  for_each = local.threshold_alerts

  project               = local.project
  display_name          = "${local.prefix}: ${each.key}"
  combiner              = "OR"
  notification_channels = local.notification_channels

  conditions {
    display_name = each.key

    condition_threshold {
      filter          = "metric.type = \"${each.value.metric}\" AND ${each.value.filter}"
      comparison      = "COMPARISON_GT"
      threshold_value = each.value.threshold
      duration        = "0s"

      aggregations {
        alignment_period     = "300s"
        per_series_aligner   = each.value.aligner
        cross_series_reducer = "REDUCE_SUM"
        group_by_fields      = [each.value.group_by]
      }
    }
  }

  documentation {
    content = "${each.value.documentation} See docs/runbook.md."
  }
}

resource "google_monitoring_alert_policy" "log" {
  for_each = local.log_alerts

  project               = local.project
  display_name          = "${local.prefix}: ${each.key}"
  combiner              = "OR"
  notification_channels = local.notification_channels

  conditions {
    display_name = each.key

    condition_matched_log {
      filter = "${local.log_filters[each.value.function]} AND jsonPayload.message = \"${each.key}\""
    }
  }

  alert_strategy {
    notification_rate_limit {
      period = each.value.notification_period
    }
  }

  documentation {
    content = "${each.value.documentation} See docs/runbook.md."
  }
}

resource "google_logging_metric" "sweeps" {
  project = local.project
  name    = "${replace(local.prefix, "-", "_")}_sweeps"
  filter  = "${local.log_filters.reconcile} AND jsonPayload.message = \"sweep finished\""
}

resource "google_monitoring_alert_policy" "sweep_stopped" {
  project               = local.project
  display_name          = "${local.prefix}: sweep stopped"
  combiner              = "OR"
  notification_channels = local.notification_channels

  conditions {
    display_name = "sweep stopped"

    # An absence condition would not fire if no sweep has ever run.
    condition_prometheus_query_language {
      query    = "(sum(increase(logging_googleapis_com:user_${google_logging_metric.sweeps.name}{monitored_resource=\"cloud_run_revision\"}[${3 * var.sweep_minutes + 5}m])) or vector(0)) == 0"
      duration = "${60 * (var.sweep_minutes + 10)}s"
      # Monitoring takes minutes to register a new metric, and would reject the policy until then.
      disable_metric_validation = true
    }
  }

  documentation {
    content = "No sweep has finished recently, so lost webhooks are not being recovered. See docs/runbook.md."
  }

  depends_on = [google_cloud_scheduler_job.sweep]
}
