"""The real AG-UI integrations on a scripted model. `.ci/compat-ag-ui` runs each on its own."""

import os

# Set here, so that it comes before any module of this package imports a framework.
os.environ |= {
    "OTEL_SDK_DISABLED": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "NO_GCE_CHECK": "true",
    "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
    "AGENT_FRAMEWORK_USER_AGENT_DISABLED": "true",
    "ENABLE_INSTRUMENTATION": "false",
}
