data "google_project" "this" {
  project_id = local.project
}

resource "google_project_service" "this" {
  for_each = toset([
    "artifactregistry", "cloudbuild", "cloudfunctions", "cloudscheduler", "eventarc", "firestore",
    "iam", "logging", "monitoring", "pubsub", "run", "secretmanager", "storage", "workloadidentity",
  ])

  project            = local.project
  service            = "${each.key}.googleapis.com"
  disable_on_destroy = false
}

# An API that was just enabled still returns "has not been used in this project" until the change propagates.
resource "time_sleep" "apis" {
  create_duration = var.propagation_wait.apis
  triggers        = { apis = join(" ", [for api in google_project_service.this : api.service]) }
}

# Google creates a service agent lazily, and rejects a grant to one that does not exist yet.
resource "google_workload_identity_service_agent" "pubsub" {
  parent     = "projects/${data.google_project.this.number}/locations/global/serviceProducers/pubsub.googleapis.com"
  depends_on = [time_sleep.apis]
}

locals {
  pubsub_agent = "serviceAccount:service-${data.google_project.this.number}@gcp-sa-pubsub.iam.gserviceaccount.com"
}
