resource "google_service_account" "this" {
  for_each = toset(concat(keys(local.functions), ["build", "push", "scheduler"]))

  project      = local.project
  account_id   = "${local.prefix}-${each.key}"
  display_name = "Forgewake ${each.key}"
  depends_on   = [time_sleep.apis]
}

locals {
  members = { for name, account in google_service_account.this : name => "serviceAccount:${account.email}" }
}

resource "google_project_iam_member" "store" {
  for_each = { for name, function in local.functions : name => function if function.uses_store }

  project = local.project
  role    = "roles/datastore.user"
  member  = local.members[each.key]

  condition {
    title      = "Only the ${local.prefix} database"
    expression = "resource.name == \"projects/${local.project}/databases/${local.config.database}\""
  }
}

resource "google_pubsub_topic_iam_member" "publisher" {
  for_each = merge([
    for name, function in local.functions : {
      for topic in function.publish_topics : "${name} ${topic}" => { function = name, topic = topic }
    }
  ]...)

  project = local.project
  topic   = google_pubsub_topic.live[each.value.topic].name
  role    = "roles/pubsub.publisher"
  member  = local.members[each.value.function]
}

resource "google_pubsub_topic_iam_member" "agent_topic" {
  for_each = var.agent_topics

  project = split("/", each.key)[1]
  topic   = split("/", each.key)[3]
  role    = "roles/pubsub.publisher"
  member  = local.members.deliver
}

# Pub/Sub signs each push as this account.
resource "google_service_account_iam_member" "push_tokens" {
  service_account_id = google_service_account.this["push"].name
  role               = "roles/iam.serviceAccountTokenCreator"
  member             = local.pubsub_agent
  depends_on         = [google_workload_identity_service_agent.pubsub]
}

# Deploying a function checks these grants, and a new grant takes about two minutes to propagate.
resource "time_sleep" "grants" {
  create_duration = var.propagation_wait.grants
  triggers = {
    secrets = join(",", keys(google_secret_manager_secret_iam_member.reader))
    build   = local.members.build
  }

  depends_on = [
    google_artifact_registry_repository_iam_member.build,
    google_project_iam_member.build_logs,
    google_project_iam_member.build_sources,
    google_project_iam_member.store,
    google_pubsub_topic_iam_member.publisher,
    google_service_account_iam_member.push_tokens,
  ]
}

# A function that is replaced gets a new service, with an empty IAM policy.
resource "terraform_data" "service" {
  for_each = local.functions
  input    = local.deployed_functions[each.key].id
}

# Invoking a function requires run.invoker on its Cloud Run service.
resource "google_cloud_run_v2_service_iam_binding" "private" {
  for_each = local.private_functions

  project  = local.project
  location = local.region
  name     = local.deployed_functions[each.key].name
  role     = "roles/run.invoker"
  members  = [local.members[each.value.caller]]

  lifecycle {
    replace_triggered_by = [terraform_data.service[each.key]]
  }
}

resource "google_cloud_run_v2_service_iam_binding" "public" {
  for_each = { for name, function in local.public_functions : name => function if var.grant_public_access }

  project  = local.project
  location = local.region
  name     = local.deployed_functions[each.key].name
  role     = "roles/run.invoker"
  members  = ["allUsers"]

  # A topic with no subscription drops its messages, so requests are allowed only after this.
  depends_on = [google_pubsub_subscription.push]

  lifecycle {
    replace_triggered_by = [terraform_data.service[each.key]]
  }
}
