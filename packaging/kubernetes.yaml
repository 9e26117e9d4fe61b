# Three masters and two workers. It needs the image and a secret: see docs/install.md.
apiVersion: v1
kind: Service
metadata: {name: hearth-master}
spec:
  clusterIP: None
  # Masters must find each other before any of them is ready.
  publishNotReadyAddresses: true
  selector: {app: hearth-master}
  ports:
    - {name: spark, port: 7077}
---
apiVersion: v1
kind: Service
metadata: {name: hearth}
spec:
  selector: {app: hearth-master}
  ports:
    - {name: spark, port: 7077}
    - {name: rest, port: 6066}
    - {name: web, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: hearth-master}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: hearth-master}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: hearth-master}
spec:
  serviceName: hearth-master
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: hearth-master}
  template:
    metadata:
      labels: {app: hearth-master}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 185, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: hearth-master}
      containers:
        - name: master
          image: hearth
          imagePullPolicy: IfNotPresent
          args:
            - master
            - --host=$(POD_NAME).hearth-master
            - --bind=0.0.0.0
            - --peers=hearth-master-0.hearth-master:7077,hearth-master-1.hearth-master:7077,hearth-master-2.hearth-master:7077
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: _SPARK_AUTH_SECRET
              valueFrom:
                secretKeyRef: {name: hearth, key: secret}
          readinessProbe:
            httpGet: {path: /v1/submissions/readyz, port: 7077}
            periodSeconds: 2
          resources:
            requests: {cpu: 250m, memory: 512Mi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hearth}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: hearth-worker}
spec:
  replicas: 2
  selector:
    matchLabels: {app: hearth-worker}
  template:
    metadata:
      labels: {app: hearth-worker}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, fsGroup: 185}
      containers:
        - name: worker
          image: hearth
          imagePullPolicy: IfNotPresent
          args:
            - worker
            - spark://hearth-master-0.hearth-master:7077,hearth-master-1.hearth-master:7077,hearth-master-2.hearth-master:7077
            - --host=$(POD_IP)
            - --cores=2
            - --memory=4g
          env:
            - name: POD_IP
              valueFrom:
                fieldRef: {fieldPath: status.podIP}
            - name: _SPARK_AUTH_SECRET
              valueFrom:
                secretKeyRef: {name: hearth, key: secret}
          resources:
            requests: {cpu: "2", memory: 6Gi}
            limits: {memory: 6Gi}
          volumeMounts:
            - {name: state, mountPath: /var/lib/hearth}
      volumes:
        - {name: state, emptyDir: {}}
